
// The state that is selected: its pictures, and the table of its subgoals.

const FIRST_SUBGOALS = 6;
const FIRST_OUTCOMES = 5;

/** The probability of the outcomes that have this `status`. @type {(outcomes: object[], status: string) => number} */
const shareOf = (outcomes, status) => outcomes.reduce((sum, it) => sum + (it.status === status ? it.probability : 0), 0);

/** A subgoal's outcomes, the likeliest first. Where not all are listed, their endings are summed. @type {(search: object, subgoal: object) => Element} */
function outcomesCell(search, { outcomes }) {
  if (!outcomes.length) return tag("td", {}, tag("small", {}, "not opened"));
  const outcome = ({ node: next, probability, status }) => {
    const share = percent(probability);
    if (next === null) return tag("small", {}, `${share} ${ENDINGS[status] ?? "goes on, off this page"}`);
    if (next === view.state) return tag("small", {}, `${share} no change`);
    // This button is about to go, and the keyboard needs somewhere to be.
    const click = () => {
      goToState(next);
      byId("state").focus();
    };
    return tag("small", {}, `${share} `, tag("button", { click }, ENDINGS[status] ?? stateName(search, next)));
  };
  const list = tag("div", { class: "outcomes" });
  const more = appendSome(list, [...outcomes].sort((a, b) => b.probability - a.probability), outcome, FIRST_OUTCOMES);
  const endings = Object.keys(ENDINGS).filter((status) => more.length && shareOf(outcomes, status) > 0);
  const sums = endings.map((status) => tag("small", { class: "sum" }, `${percent(shareOf(outcomes, status))} ${ENDINGS[status]} in all`));
  return tag("td", {}, list, ...sums, ...more);
}

/**
 * @param {object} search
 * @param {object} subgoal One of the selected state's.
 * @param {Place} [place] Where it puts a box.
 */
function subgoalRow(search, subgoal, place) {
  const { outcomes, survival } = subgoal;
  const about = [
    subgoal.chosen && "chosen",
    outcomes.length ? `survival ${fixed(1 - shareOf(outcomes, "failed"))}` : survival && `learned survival ${fixed(1 - survival.failed)}`,
    subgoal.visits === 1 ? "1 visit" : `${subgoal.visits} visits`,
    `prior ${fixed(subgoal.prior)}`,
  ];
  const pin = ({ colour, rank }) =>
    tag("button", { class: "swatch", style: `border-color: ${colour}`, "aria-label": `Show place ${rank}`, click: () => pick(rank, "#boxes") }, `${rank}`);
  return tag("tr", { class: subgoal.chosen ? "chosen" : "", "data-rank": place?.rank ?? "" },
    tag("td", { title: subgoal.subgoal }, ...(place ? [pin(place)] : []), readable(subgoal.subgoal), tag("small", {}, about.filter(Boolean).join(", "))),
    tag("td", {}, fixed(subgoal.value), tag("small", {}, `${fixed(subgoal.lower)} to ${fixed(subgoal.upper)}`)),
    outcomesCell(search, subgoal),
  );
}

/** Marks a place in the pictures and the table, and brings it into sight within `part`. @type {(rank: number, part?: string) => void} */
function pick(rank, part = "#subgoals") {
  const selector = `[data-rank="${rank}"]`;
  while (!byId("subgoals").querySelector(selector)) byId("subgoals").querySelector(":scope > .more").click();
  for (const it of document.querySelectorAll("[data-rank]")) it.classList.toggle("picked", it.matches(selector));
  document.querySelector(`${part} ${selector}`)?.scrollIntoView({ block: "nearest" });
}

/** @param {object} search */
function showState(search) {
  const node = search.nodes[view.state];
  const worth = `value ${fixed(node.value)}, bounds ${fixed(node.lower)} to ${fixed(node.upper)}`;
  const isRestated = view.state === 0 && fixed(search.predicted ?? node.value) !== fixed(node.value);
  byId("state").replaceChildren(sentence(stateName(search, view.state)), isRestated ? "" : `: ${ENDINGS[node.status] ?? worth}`);
  const places = placesOf(search.scene, node);
  byId("boxes").replaceChildren(...drawBoxes(search, view.state, places));

  const [sorted, placed] = [ranked(node), new Map(places.map((place) => [place.subgoal, place]))];
  const titles = ["subgoal", data.film ? "model's value" : "value", "outcomes"];
  const table = tag("table", {}, tag("tr", {}, ...titles.map((title) => tag("th", {}, title))));
  const more = appendSome(table, sorted, (subgoal) => subgoalRow(search, subgoal, placed.get(subgoal)), FIRST_SUBGOALS);
  const why = node.reason && view.state > 0 ? [tag("p", {}, `Step ${view.state + 1} is `, tag("b", {}, readable(sorted[0].subgoal)), `. ${reasonAt(node)}`)] : [];
  const unshown = node.unshown ? ` ${node.unshown} more subgoals were never opened, and are not on this page.` : "";
  const cut = node.cut ? " The width cut this state's other subgoals, or the search did not need them." : "";
  const note =
    !node.state ? "This stands for every failure that the skills do not state: those that were learned, or that a simulator reports."
    : sorted.length ? `Survival is the probability that a try does not fail.${unshown}${cut}`
    : node.status === "open" ? "The search has not expanded this state."
    : "The episode ends here.";
  byId("subgoals").replaceChildren(...why, ...(sorted.length ? [table] : []), ...more, tag("p", { class: "faint" }, note));
}
