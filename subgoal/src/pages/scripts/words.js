
// The search's numbers and reasons as text.

const ENDINGS = { goal: "goal", failed: "failed", "dead-end": "dead end" };

/** @type {(number: number) => string} */
const fixed = (number) => number.toFixed(3);

/** @type {(probability: number) => string} */
const percent = (probability) => (probability > 0 && probability < 0.001 ? "<0.1%" : `${(100 * probability).toFixed(1)}%`);

/** A number with no more digits than a reader needs. @type {(number: number) => string} */
const brief = (number) => `${Number(number.toFixed(4))}`;

/** A subgoal with its control values rounded. @type {(text: string) => string} */
const readable = (text) => text.replace(/(?<= )-?\d+\.\d{5,}(?=[ )])/g, (digits) => brief(Number(digits)));

/** @type {(text: string) => string} */
const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}`;

/** A state has this one name, whatever leads to it. @type {(search: object, number: number) => string} */
function stateName({ nodes }, number) {
  if (number === 0) return "the start";
  return nodes[number].on_plan ? `after step ${number}` : `state ${number}`;
}

/** Two numbers, with `least` decimals or as many as tell them apart. @type {(amounts: number[], least: number) => string[]} */
function toldApart([own, other], least) {
  let decimals = least;
  while (decimals < 10 && own !== other && own.toFixed(decimals) === other.toFixed(decimals)) decimals += 1;
  return [own.toFixed(decimals), other.toFixed(decimals)];
}

/** Why the plan takes the subgoal that it does at `node`. @type {(node: object) => string} */
function reasonAt(node) {
  const { merit, rival: place, amounts } = node.reason;
  if (merit === "alone") return node.cut ? "It is the only subgoal that the search kept." : "It is the only subgoal to choose from.";
  const rival = readable(node.subgoals[place].subgoal);
  const [own, other] = toldApart(amounts, 3);
  const [less, more] = toldApart(amounts, 1);
  const proved = node.subgoals[place].survival ? "proved under the learned risk" : "proved";
  return {
    safer: `It is safer: at least ${own}, against at most ${other} for ${rival}.`,
    "looks-safer": `It is safer by the estimates: ${own}, against ${other} for ${rival}.`,
    "scores-higher": `No way to the goal is proved to be better, and it scores highest: ${own}, against ${other} for ${rival}.`,
    "only-proved": `It is the only one ${proved} to reach ${own}. ${rival} may be as safe, but has ${other} so far.`,
    cheaper: `It is cheaper: an expected cost of ${less}, against ${more} for ${rival}, which is as safe.`,
    "fewer-steps": `It takes fewer steps: ${less} on average, against ${more} for ${rival}, which is as safe.`,
    "looks-shorter": `It should take fewer steps: about ${less}, against ${more} for ${rival}, which looks as safe.`,
    "safe-enough": `It starts the cheapest way that is safe enough. ${rival} is worth ${other}.`,
    tied: `It is tied with ${rival}, and the search ranks it first.`,
  }[merit];
}
