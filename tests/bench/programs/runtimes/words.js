function countWords(count) {
  const counts = new Map();
  for (let i = 0; i < count; i++) {
    const word = `a rather long word ${i * 7919 % 5003}`;
    counts.set(word, (counts.get(word) ?? 0) + 1);
  }
  return counts;
}

function commonest(counts) {
  return [...counts].sort((a, b) => b[1] - a[1])[0][0];
}

for (const end = Date.now() + 2000; Date.now() < end;) commonest(countWords(20000));
