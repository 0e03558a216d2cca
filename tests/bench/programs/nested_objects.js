// Builds deeply nested objects, and copies, prints and compares them, in JavaScript and in V8.
const assert = require('assert');

const build = (depth) =>
    depth === 0 ? {name: 'leaf'} : {name: `level ${depth}`, tags: [depth, depth / 3], child: build(depth - 1)};
const copy = (value) => typeof value !== 'object' ?
    value :
    Object.fromEntries(Object.entries(value).map(([key, item]) => [key, copy(item)]));

for (let round = 0; process.cpuUsage().user < 3e6; ++round) {
  const tree = build(20 + round * 37 % 70);
  assert.deepStrictEqual(JSON.parse(JSON.stringify(tree)), tree);
  assert.deepStrictEqual(structuredClone(tree), tree);
  copy(tree);
}
