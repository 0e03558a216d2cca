// Which changes could come of sampling alone. It is the test of convert/profile/sampling_noise.cc,
// which explains it.

/** @typedef {{weight: number, squares: number}} Weights */

const NO_WEIGHTS = { weight: 0, squares: 0 };

/**
 * What a normal deviate passes, in either direction, with that probability.
 * @param {number} probability Under 0.01, where this continued fraction converges fast.
 */
function normalLimit(probability) {
  let [low, high] = [2, 10];
  for (let step = 0; step < 30; step++) {
    const z = (low + high) / 2;
    let fraction = z;
    for (let k = 60; k > 0; k--) fraction = z + k / fraction;
    const tails = (Math.sqrt(2 / Math.PI) * Math.exp((-z * z) / 2)) / fraction;
    if (tails > probability) low = z;
    else high = z;
  }
  return high;
}

/**
 * @param {number} expected
 * @param {number} change
 */
function deviance(expected, change) {
  const seen = expected + change;
  return seen > 0 ? 2 * seen * Math.log(seen / expected) : 0;
}

export class Comparison {
  /**
   * @param {Weights} allNow
   * @param {Weights} allBase
   * @param {boolean} asShares
   * @param {Weights[]} figures All that are compared, each with both sides added up.
   */
  constructor(allNow, allBase, asShares, figures) {
    /** @type {Weights} */
    this.allNow = allNow;
    /** @type {Weights} */
    this.allBase = allBase;
    /** @type {boolean} */
    this.asShares = asShares;
    this.factor = asShares && allBase.weight > 0 ? allNow.weight / allBase.weight : 1;
    this.limit = 3;
    let risks = 1;
    for (const all of figures) {
      if (!this.isNoise(all, NO_WEIGHTS) || !this.isNoise(NO_WEIGHTS, all)) risks++;
    }
    this.limit = Math.min(normalLimit(0.005 / risks), 4.8);
  }

  /**
   * @param {Weights} now
   * @param {Weights} base
   */
  change(now, base) {
    return now.weight - this.factor * base.weight;
  }

  /**
   * @param {Weights} now
   * @param {Weights} base
   */
  isNoise(now, base) {
    return !((this.asShares ? this.#ofShares(now, base) : this.#ofAmounts(now, base)) > this.limit);
  }

  /**
   * @param {Weights} now
   * @param {Weights} base
   */
  #ofAmounts(now, base) {
    const { allNow, allBase } = this;
    let variance = now.squares + base.squares;
    if (allNow.weight > 0 && allBase.weight > 0) {
      const ratio = allNow.squares / allNow.weight / (allBase.squares / allBase.weight);
      variance = Math.max(variance, now.squares / ratio + base.squares * ratio);
    }
    return Math.abs(now.weight - base.weight) / Math.sqrt(variance);
  }

  /**
   * @param {Weights} now
   * @param {Weights} base
   */
  #ofShares(now, base) {
    const nowUnit = this.allNow.squares / this.allNow.weight;
    const baseUnit = this.allBase.squares / this.allBase.weight;
    const nowCount = this.allNow.weight / nowUnit;
    const baseCount = this.allBase.weight / baseUnit;
    const count = nowCount + baseCount;
    const share = (now.weight / nowUnit + base.weight / baseUnit) / count;
    const excess = now.weight / nowUnit - share * nowCount;
    const moved = Math.sign(excess) * Math.max(Math.abs(excess) - 0.5, 0);
    const sum =
      deviance(share * nowCount, moved) +
      deviance((1 - share) * nowCount, -moved) +
      deviance(share * baseCount, -moved) +
      deviance((1 - share) * baseCount, moved);
    const own = now.squares / nowUnit ** 2 + base.squares / baseUnit ** 2;
    const dispersion =
      (((1 - share) * own) / share + (share * Math.max(count - own, 0)) / (1 - share)) / count;
    return Math.sqrt(sum / dispersion);
  }
}

/**
 * @param {Weights} a
 * @param {Weights} b
 */
export function bothSides(a, b) {
  return { weight: a.weight + b.weight, squares: a.squares + b.squares };
}
