
// A search's answer, and its plan.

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

/** A step's risk, and each way in which it may be lost. @type {(step?: {risk: number, failures?: object[]}) => Element[]} */
function riskMarkup({ risk = 0, failures = [] } = {}) {
  if (risk === 0) return [];
  const ways = failures.map(({ probability, cause }) => (failures.length > 1 ? `${percent(probability)} ${cause}` : cause));
  return [tag("small", { class: "risk" }, `Risk ${percent(risk)}${ways.length ? ": " : ""}${ways.join("; ")}`)];
}

/** Whether an answer is good or bad news, and in what words. @type {(search: object) => [string, string]} */
function verdictOn({ answer: { status, plan, plan_complete }, cause, tree }) {
  const count = plan.length === 1 ? "1 step" : `${plan.length} steps`;
  const because = cause ? `: ${cause}.` : ".";
  if (status === "goal") return ["good", "The goal already holds."];
  if (status === "failed") return ["bad", `The scene is in the failure set${because}`];
  if (status === "dead-end") return ["bad", `There is no way to the goal${because}`];
  if (cause) return ["bad", `No way to the goal was found${because}`];
  if (!plan_complete) return ["bad", `The plan is unfinished: it is explored for ${count}, and stops short of the goal.`];
  if (!plan.length) return ["good", "The goal may hold, and it is best to stop."];
  return ["good", tree ? `The plan's likeliest way has ${count}.` : `The plan reaches the goal in ${count}.`];
}

/** In a replay a search is `predicted`, with all that the agent knew beyond its model. @param {object} search */
function showAnswer(search) {
  const { answer: { subgoal, value, lower, upper, interval, calibrated, cost, reached }, predicted = value, nodes: [root] } = search;
  const [style, verdict] = verdictOn(search);
  const isRestated = fixed(predicted) !== fixed(value);
  const range = interval && interval[1] - interval[0] < 1 ? `; 90% interval ${fixed(interval[0])} to ${fixed(interval[1])}` : "";
  byId("summary").replaceChildren(
    "Next subgoal: ", tag("b", {}, subgoal ? readable(subgoal) : "none"),
    `. ${calibrated || isRestated ? "P(goal)" : "Score"} ${fixed(predicted)}`,
    isRestated ? ". " : ` (bounds ${fixed(lower)} to ${fixed(upper)}${range}). `,
    cost === undefined ? "" : `Cost ${brief(cost)}. `,
    tag("span", { class: style }, verdict),
    reached === false ? tag("span", { class: "bad" }, " No policy was found with the probability asked for, so this is the safest.") : "",
  );
  byId("basis").replaceChildren(
    isRestated ? "That allows for how earlier episodes went, and for limits on retries. The values and risks below are the model's own, which knows of neither. " : "",
    reached ? "This is the cheapest plan found with the probability asked for. Each value below the start's is that of the safest way on." : "",
  );
  byId("reason").replaceChildren(root.reason ? reasonAt(root) : "");
}

/** @param {object} search */
function showPlan(search) {
  const [{ nodes, scene, answer }, steps, [style, verdict]] = [search, stepsOf(search), verdictOn(search)];
  const item = (number, ...children) => tag("li", {}, tag("button", { click: () => goToState(number) }, ...children));
  const items = steps.map(({ subgoal, change }, number) =>
    item(number, tag("b", {}, `${number + 1}. ${readable(subgoal.subgoal)}`), tag("small", {}, ...changeMarkup(change)), ...riskMarkup(search.steps[number])));
  const isWhole = answer.plan_complete && steps.length > 0;
  const end = item(nodes[steps.length]?.on_plan ? steps.length : steps.length - 1,
    tag("b", { class: style }, isWhole ? "The goal" : steps.length ? "Unfinished: the search knows no further step" : verdict),
    tag("small", {}, isWhole ? "" : "The goal is ", scene.graph.goal ?? ""),
    tag("small", {}, scene.graph.always ? `All the way, this must hold: ${scene.graph.always}` : ""),
  );
  setItems(byId("plan"), [...items, end]);
}
