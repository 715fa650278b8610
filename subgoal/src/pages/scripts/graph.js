
// The search graph: a box for each state.

const [COLUMN, ROW, BOX] = [130, 32, 27];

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
  return cells.map(([column, row]) => [50 + COLUMN * column, 34 + ROW * row]);
}

/** @param {object} search */
function drawGraph(search) {
  const { nodes } = search;
  const at = layOut(nodes);
  const [edges, way, boxes] = [shape("g"), shape("g"), shape("g")];
  nodes.forEach((node, number) => {
    const [x, y] = at[number];
    for (const [next, subgoal, probability] of linksOf(node).filter(([next]) => next !== number)) {
      const [toX, toY] = at[next];
      const chosen = subgoal.chosen && next === number + 1 && nodes[next].on_plan;
      const d = `M${x + BOX},${y} C${x + 70},${y} ${toX - 70},${toY} ${toX - BOX},${toY}`;
      // Ways back and rare outcomes would bury the rest, so they are faint.
      const opacity = chosen ? 1 : toX <= x ? 0.2 : 0.25 + 0.75 * probability;
      const title = shape("title", {}, `${readable(subgoal.subgoal)}, probability ${fixed(probability)}`);
      (chosen ? way : edges).append(shape("path", { d, opacity, class: chosen ? "edge chosen" : "edge" }, title));
      if (chosen) way.append(shape("text", { x: x + COLUMN / 2, y: y - 10, class: "step" }, `step ${next}`));
    }
    if (node.cut || node.subgoals.some((it) => !it.outcomes.length || it.outcomes.some((to) => to.node === null))) {
      edges.append(shape("path", { d: `M${x + BOX},${y + 4} l22,11`, class: "cut" }));
    }
    const kinds = [node.on_plan && "planned", node.status === "open" && !node.expanded && "leaf"].filter(Boolean);
    const attributes = { class: ["node", ...kinds].join(" "), "data-node": number, role: "button", "aria-label": stateName(search, number) };
    const keydown = (event) => {
      const next = nodeToward(at, number, event.key);
      if (next === undefined) return;
      event.preventDefault();
      goToState(next);
      boxes.children[next].focus();
    };
    boxes.append(shape("g", { ...attributes, click: () => goToState(number), keydown },
      shape("rect", { x: x - BOX, y: y - 11, width: 2 * BOX, height: 22, rx: 5, fill: `hsl(${8 + 132 * node.value} 65% 83%)` }),
      shape("text", { x, y: y + 4 }, ENDINGS[node.status] ?? fixed(node.value)),
    ));
  });
  const [width, height] = [0, 1].map((axis) => rangeOf(at.map((place) => place[axis]))[1]);
  byId("graph").replaceChildren(shape("svg", { width: width + 70, height: height + 30 }, edges, way, boxes));
  const cut = search.omitted ? `Cut to ${nodes.length} of ${nodes.length + search.omitted} states. ` : "";
  byId("omitted").replaceChildren(`${cut}The arrow keys move among the states.`);
}

/** The nearest node in the direction of an arrow key. @type {(at: number[][], from: number, key: string) => number | undefined} */
function nodeToward(at, from, key) {
  const [axis, sign] = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [1, -1], ArrowDown: [1, 1] }[key] ?? [0, 0];
  const distance = (number) => 1000 * Math.abs(at[number][0] - at[from][0]) + Math.abs(at[number][1] - at[from][1]);
  const ahead = [...at.keys()].filter((number) => sign * (at[number][axis] - at[from][axis]) > 0);
  return ahead.sort((a, b) => distance(a) - distance(b))[0];
}

/** The whole graph is one stop for the Tab key. */
function markSelectedNode() {
  for (const box of byId("graph").querySelectorAll(".node")) {
    const isSelected = box.dataset.node === `${view.state}`;
    box.classList.toggle("selected", isSelected);
    box.setAttribute("tabindex", isSelected ? 0 : -1);
  }
}
