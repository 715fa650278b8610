
// A plan with hidden facts: each step, what may be seen after it, and where that leads.

const FIRST_BRANCHES = 12;

/** @param {object} search */
function showTree({ tree = [] }) {
  byId("branches").hidden = !tree.length;
  const outcome = ({ probability, saw, add = [], remove = [], numbers, status, next }) => tag("small", {},
    `${percent(probability)} `,
    ...(saw === undefined ? [] : [tag("b", {}, saw ? "sensed yes " : "sensed no ")]),
    ...changeMarkup({ add, remove, numbers }),
    `→ ${ENDINGS[status] ?? (next === null ? "ask again" : `branch ${next + 1}`)}`);
  const row = ([place, { subgoal, outcomes }]) => tag("tr", {},
    tag("td", {}, `${place + 1}. ${subgoal ? readable(subgoal) : "stop"}`),
    tag("td", {}, ...outcomes.map(outcome)));
  const table = tag("table", {}, tag("tr", {}, tag("th", {}, "branch"), tag("th", {}, "what may be seen")));
  byId("tree").replaceChildren(table, ...appendSome(table, [...tree.entries()], row, FIRST_BRANCHES));
}
