
// One search: its plan, and the subgoals of the state that is selected.

const FIRST_SUBGOALS = 6;
const MOST_OUTCOMES = 8;

/** Each node on the plan that has a step. @type {(search: object) => {node: object, subgoal: object, change?: object}[]} */
const stepsOf = ({ nodes }) =>
  nodes.filter((node) => node.reason).map((node) => {
    const place = node.subgoals.findIndex((subgoal) => subgoal.chosen);
    return { node, subgoal: node.subgoals[place], change: node.changes?.[place] };
  });

/** @type {(change?: {add: string[], remove: string[], numbers?: object}) => (Element | string)[]} */
const changeMarkup = ({ add = [], remove = [], numbers = {} } = {}) => [
  ...add.map((fact) => tag("span", { class: "fact added" }, `+${fact}`)),
  ...remove.map((fact) => tag("span", { class: "fact removed" }, `−${fact}`)),
  ...Object.entries(numbers).map(([term, value]) => tag("span", { class: "fact faint" }, `${term} = ${brief(value)}`)),
].flatMap((fact) => [fact, " "]);

/** @param {object} search */
function showPlan(search) {
  const [{ nodes, scene }, steps] = [search, stepsOf(search)];
  const [root, last] = [nodes[0], nodes[steps.length]];
  const isWhole = last?.on_plan && last.status === "goal";
  const count = steps.length === 1 ? "1 step" : `${steps.length} steps`;
  const [style, verdict] =
    root.status === "goal" ? ["good", "The goal already holds."]
    : root.status === "failed" ? ["bad", "The scene is in the failure set."]
    : root.status === "dead-end" ? ["bad", "There is no way to the goal."]
    : isWhole ? ["good", `The plan reaches the goal in ${count}.`]
    : ["bad", `The plan is unfinished: it is explored for ${count}, and stops short of the goal.`];
  byId("summary").replaceChildren(
    "Next subgoal: ", tag("b", {}, steps.length ? readable(steps[0].subgoal.subgoal) : "none"),
    `. Value ${fixed(root.value)} (bounds ${fixed(root.lower)} to ${fixed(root.upper)}). `, tag("span", { class: style }, verdict),
  );
  byId("reason").replaceChildren(root.reason ? reasonAt(root) : "");

  const item = (number, ...children) => tag("li", {}, tag("button", { click: () => goToState(number) }, ...children));
  const items = steps.map(({ subgoal, change }, number) =>
    item(number, tag("b", {}, `${number + 1}. ${readable(subgoal.subgoal)}`), tag("small", {}, ...changeMarkup(change))));
  const end = [
    tag("b", { class: style }, isWhole ? "The goal" : steps.length ? "Unfinished: the search knows no further step" : verdict),
    tag("small", {}, isWhole ? "" : "The goal is ", scene.graph.goal ?? ""),
    tag("small", {}, scene.graph.always ? `All the way, this must hold: ${scene.graph.always}` : ""),
  ];
  byId("plan").replaceChildren();
  for (const step of items) byId("plan").append(step);
  byId("plan").append(item(last?.on_plan ? steps.length : steps.length - 1, ...end));
}

/** From a subgoal's stated outcomes; NaN unless all are shown. @type {(search: object, subgoal: object) => number} */
function survivalOf(search, { outcomes }) {
  const survives = ({ node, probability }) => (node === null ? NaN : search.nodes[node].status === "failed" ? 0 : probability);
  return outcomes.length ? outcomes.map(survives).reduce((sum, part) => sum + part) : NaN;
}

/**
 * @param {object} search
 * @param {object} subgoal One of the selected state's.
 * @param {string} [colour] That of its place in the picture.
 */
function subgoalRow(search, subgoal, colour) {
  const outcome = ({ node: next, probability }) => {
    const share = percent(probability);
    if (next === null) return tag("small", {}, `${share} not shown`);
    if (next === view.state) return tag("small", {}, `${share} no change`);
    // This button is about to go, and the keyboard needs somewhere to be.
    const click = () => {
      goToState(next);
      byId("state").focus();
    };
    return tag("small", {}, `${share} `, tag("button", { click }, ENDINGS[search.nodes[next].status] ?? stateName(search, next)));
  };
  const outcomes = subgoal.outcomes.length ? subgoal.outcomes.slice(0, MOST_OUTCOMES).map(outcome) : [tag("small", {}, "not opened")];
  if (subgoal.outcomes.length > MOST_OUTCOMES) outcomes.push(tag("small", {}, `and ${subgoal.outcomes.length - MOST_OUTCOMES} more`));
  const survival = subgoal.survival ? 1 - subgoal.survival.failed : survivalOf(search, subgoal);
  const about = [
    subgoal.chosen && "chosen",
    !Number.isNaN(survival) && `survival ${fixed(survival)}`,
    subgoal.visits === 1 ? "1 visit" : `${subgoal.visits} visits`,
    `prior ${fixed(subgoal.prior)}`,
  ];
  const swatch = colour ? [tag("span", { class: "swatch", style: `background: ${colour}` })] : [];
  return tag("tr", { class: subgoal.chosen ? "chosen" : "" },
    tag("td", { title: subgoal.subgoal }, ...swatch, readable(subgoal.subgoal), tag("small", {}, about.filter(Boolean).join(", "))),
    tag("td", {}, fixed(subgoal.value), tag("small", {}, `${fixed(subgoal.lower)} to ${fixed(subgoal.upper)}`)),
    tag("td", {}, ...outcomes),
  );
}

/** @param {object} search */
function showState(search) {
  const node = search.nodes[view.state];
  const name = stateName(search, view.state);
  const worth = `value ${fixed(node.value)}, bounds ${fixed(node.lower)} to ${fixed(node.upper)}`;
  byId("state").replaceChildren(`${name[0].toUpperCase()}${name.slice(1)}: ${ENDINGS[node.status] ?? worth}`);
  const places = placesOf(search.scene, node);
  byId("boxes").replaceChildren(...drawBoxes(search.scene, node, places));

  const colours = new Map(places.map((place) => [place.subgoal, place.colour]));
  const sorted = [...node.subgoals].sort((a, b) => b.chosen - a.chosen || b.value - a.value);
  const table = tag("table", {}, tag("tr", {}, ...["subgoal", "value", "outcomes"].map((title) => tag("th", {}, title))));
  const more = appendSome(table, sorted, (subgoal) => subgoalRow(search, subgoal, colours.get(subgoal)), FIRST_SUBGOALS);
  const why = node.reason && view.state > 0 ? [tag("p", {}, `Step ${view.state + 1} is `, tag("b", {}, readable(sorted[0].subgoal)), `. ${reasonAt(node)}`)] : [];
  const unshown = node.unshown ? ` ${node.unshown} more subgoals were never opened, and are not on this page.` : "";
  const cut = node.cut ? " The width cut this state's other subgoals, or the search did not need them." : "";
  const note =
    !node.state ? "This stands for every failure that the skills do not state and the network has learned."
    : sorted.length ? `Survival is the probability that a try does not fail.${unshown}${cut}`
    : node.status === "open" ? "The search has not expanded this state."
    : "The episode ends here.";
  byId("subgoals").replaceChildren(...why, ...(sorted.length ? [table] : []), ...more, tag("p", { class: "faint" }, note));
}

followers.push((before) => {
  const search = data.searches[view.search];
  byId("search").hidden = !search?.nodes.length;
  if (byId("search").hidden) {
    byId("reason").replaceChildren();
    return byId("summary").replaceChildren("The search stopped before it evaluated anything.");
  }
  if (view.search !== before.search) {
    showPlan(search);
    showTree(search);
    drawGraph(search);
  }
  if (view.search !== before.search || view.state !== before.state) {
    showState(search);
    showObjects();
    markSelectedNode();
    markCurrent(byId("plan"), search.nodes[view.state].on_plan ? view.state : -1);
  }
});
