
// The search graph, and the state that is selected in it.

const [COLUMN, ROW, BOX] = [176, 32, 27];
const ENDINGS = { goal: "goal", failed: "failed", "dead-end": "dead end" };

/** @type {(number: number) => string} */
const fixed = (number) => number.toFixed(3);

/** The states that a node leads to, each with its subgoal. @type {(node: object) => [number, object, number][]} */
const linksOf = (node) =>
  node.subgoals.flatMap((subgoal) => subgoal.outcomes.filter((it) => it.node !== null).map((it) => [it.node, subgoal, it.probability]));

/**
 * Puts the plan along the top row, and every other state a column after the one that first leads to it.
 * @param {object[]} nodes
 * @returns {[number, number][]}
 */
function layOut(nodes) {
  const rows = [];
  const cells = [];
  const queue = [];
  const place = (number, column) => {
    rows[column] = (rows[column] ?? (nodes[number].on_plan ? -1 : 0)) + 1;
    cells[number] = [column, rows[column]];
    queue.push(number);
  };
  nodes.forEach((node, number) => node.on_plan && place(number, number));
  for (const number of queue) {
    for (const [next] of linksOf(nodes[number])) if (!cells[next]) place(next, cells[number][0] + 1);
  }
  return cells.map(([column, row]) => [50 + COLUMN * column, 44 + ROW * row]);
}

/** @param {object} search */
function showSearch(search) {
  const { nodes } = search;
  if (!nodes.length) return byId("summary").replaceChildren("The search stopped before it evaluated anything.");
  const plan = nodes.flatMap((node) => node.subgoals.filter((it) => it.chosen).map((it) => it.subgoal));
  const bounds = `${fixed(nodes[0].value)} (bounds ${fixed(nodes[0].lower)} to ${fixed(nodes[0].upper)})`;
  byId("summary").replaceChildren("Next subgoal: ", tag("b", {}, plan[0] ?? "none"), `. Value ${bounds}. Subgoals in the plan: ${plan.length}.`);
  byId("omitted").replaceChildren(search.omitted ? `Cut to ${nodes.length} of ${nodes.length + search.omitted} states.` : "");

  const at = layOut(nodes);
  const [edges, way, boxes] = [shape("g"), shape("g"), shape("g")];
  nodes.forEach((node, number) => {
    const [x, y] = at[number];
    for (const [next, subgoal, probability] of linksOf(node).filter(([next]) => next !== number)) {
      const [toX, toY] = at[next];
      const chosen = subgoal.chosen && next === number + 1 && nodes[next].on_plan;
      const d = `M${x + BOX},${y} C${x + 90},${y} ${toX - 90},${toY} ${toX - BOX},${toY}`;
      // Ways back and rare outcomes would bury the rest, so they are faint.
      const opacity = chosen ? 1 : toX <= x ? 0.2 : 0.25 + 0.75 * probability;
      const title = shape("title", {}, `${subgoal.subgoal}, probability ${fixed(probability)}`);
      (chosen ? way : edges).append(shape("path", { d, opacity, class: chosen ? "edge chosen" : "edge" }, title));
      if (chosen) way.append(shape("text", { x: x + COLUMN / 2, y: y - 18, class: "step" }, shorten(subgoal.subgoal, 31)));
    }
    if (node.cut || node.subgoals.some((it) => !it.outcomes.length || it.outcomes.some((to) => to.node === null))) {
      edges.append(shape("path", { d: `M${x + BOX},${y + 4} l22,11`, class: "cut" }));
    }
    const kinds = [node.on_plan && "planned", node.status === "open" && !node.expanded && "leaf"].filter(Boolean);
    const select = () => showState(search, number);
    const attributes = { class: ["node", ...kinds].join(" "), "data-node": number, tabindex: 0, role: "button" };
    boxes.append(shape("g", { ...attributes, click: select, focus: select },
      shape("rect", { x: x - BOX, y: y - 11, width: 2 * BOX, height: 22, rx: 5, fill: `hsl(${8 + 132 * node.value} 65% 83%)` }),
      shape("text", { x, y: y + 4 }, ENDINGS[node.status] ?? fixed(node.value)),
    ));
  });
  const [width, height] = [0, 1].map((axis) => at.reduce((most, place) => Math.max(most, place[axis]), 0));
  byId("graph").replaceChildren(shape("svg", { width: width + 70, height: height + 30 }, edges, way, boxes));
  showState(search, 0);
}

/** @type {(search: object, number: number) => void} */
function showState(search, number) {
  const node = search.nodes[number];
  for (const box of byId("graph").querySelectorAll(".node")) box.classList.toggle("selected", box.dataset.node === `${number}`);
  const worth = `value ${fixed(node.value)}, bounds ${fixed(node.lower)} to ${fixed(node.upper)}, ${node.visits} visits`;
  byId("state").replaceChildren(`${number ? `State ${number}` : "The start"}: ${ENDINGS[node.status] ?? worth}`);
  const unstated = [tag("p", {}, "This stands for every failure that the skills do not state and the network has learned.")];
  byId("scene").replaceChildren(...(node.state ? drawScene(search.scene, node, search.nodes[0]) : unstated));

  const outcome = ({ node: next, probability }) => {
    const share = probability < 0.001 ? "<0.1%" : `${(100 * probability).toFixed(1)}%`;
    if (next === null) return tag("small", {}, `${share} not shown`);
    const name = next === number ? "no change" : (ENDINGS[search.nodes[next].status] ?? `state ${next}`);
    return tag("small", {}, share, tag("button", { click: () => showState(search, next) }, name));
  };
  const row = (subgoal) => {
    const survival = subgoal.survival ? fixed(1 - subgoal.survival.failed) : fixed(survivalOf(search, subgoal));
    const cells = [
      [subgoal.subgoal, ...(subgoal.chosen ? [tag("small", {}, "chosen")] : [])],
      [fixed(subgoal.value), tag("small", {}, `${fixed(subgoal.lower)} to ${fixed(subgoal.upper)}`)],
      [survival === "NaN" ? "?" : survival],
      [`${subgoal.visits}`],
      [fixed(subgoal.prior)],
      subgoal.outcomes.length ? subgoal.outcomes.slice(0, 8).map(outcome) : [tag("small", {}, "not opened")],
    ];
    if (subgoal.outcomes.length > 8) cells[5].push(tag("small", {}, `and ${subgoal.outcomes.length - 8} more`));
    return tag("tr", { class: subgoal.chosen ? "chosen" : "" }, ...cells.map((cell) => tag("td", {}, ...cell)));
  };
  const sorted = [...node.subgoals].sort((a, b) => b.chosen - a.chosen || b.value - a.value);
  const head = tag("tr", {}, ...["subgoal", "value", "survival", "visits", "prior", "outcomes"].map((name) => tag("th", {}, name)));
  const note = [
    sorted.length ? "Survival is the probability that a try does not fail." : node.status === "open" ? "The search has not expanded this state." : "The episode ends here.",
    node.cut ? "The width cut this state's other subgoals." : "",
  ];
  const table = sorted.length ? [tag("table", {}, head, ...sorted.map(row))] : [];
  byId("subgoals").replaceChildren(...table, tag("p", { class: "faint" }, note.join(" ")));
}

/** From a subgoal's stated outcomes; NaN unless all are shown. @type {(search: object, subgoal: object) => number} */
function survivalOf(search, { outcomes }) {
  const survives = ({ node, probability }) => (node === null ? NaN : search.nodes[node].status === "failed" ? 0 : probability);
  return outcomes.length ? outcomes.map(survives).reduce((sum, part) => sum + part) : NaN;
}

showSearch(data.searches[0]);
