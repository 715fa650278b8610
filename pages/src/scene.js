
// One state's scene graph: its objects on a ring, and an arrow for each relation.

const MOST_OBJECTS = 14;
const MOST_LISTED = 60;

/** @type {(fact: string) => string[]} */
const wordsOf = (fact) => fact.slice(1, -1).split(" ");

/** The facts of a node-link scene, as text. @type {(scene: object) => string[]} */
const fixedFacts = (scene) => [
  ...scene.nodes.flatMap((node) => Object.keys(node).filter((key) => node[key] === true).map((key) => `(${key} ${node.id})`)),
  ...scene.edges.map((edge) => `(${edge.relation} ${edge.source} ${edge.target})`),
  ...scene.graph.facts,
];

/**
 * @param {object} scene What all states share.
 * @param {{state: string[], numbers?: Object<string, number>}} node Its changeable facts, and its numbers.
 * @param {{state: string[], numbers?: Object<string, number>}} root The same, against which changes are marked.
 */
function drawScene(scene, node, root) {
  const [facts, start] = [node.state, root.state];
  const numbers = (hasMoved) => Object.entries(node.numbers ?? {})
    .filter(([term, value]) => (root.numbers?.[term] !== value) === hasMoved)
    .map(([term, value]) => `${term} = ${value};`);
  const [now, before] = [new Set(facts), new Set(start)];
  const added = facts.filter((fact) => !before.has(fact));
  const removed = start.filter((fact) => !now.has(fact));
  const kinds = new Map(scene.nodes.map((node) => [node.id, node.type]));
  const mentioned = (list) => list.flatMap((fact) => wordsOf(fact).slice(1));
  // Where not all fit, the objects that changed come first, then those of the goal.
  const inGoal = (scene.graph.goal ?? "").split(/[\s()]+/).filter((word) => kinds.has(word));
  const all = [...new Set([...mentioned([...added, ...removed]), ...inGoal, ...mentioned(facts), ...kinds.keys()])];
  const objects = all.slice(0, MOST_OBJECTS).sort();

  const [width, height] = [620, 380];
  const at = new Map(objects.map((name, index) => {
    const angle = (2 * Math.PI * index) / objects.length;
    return [name, [width / 2 + 240 * Math.sin(angle), height / 2 - 8 - 150 * Math.cos(angle)]];
  }));
  const inks = { added: "#00785a", held: "#1c2430", fixed: "#98a2af" };
  const inkOf = (fact) => (!now.has(fact) ? "fixed" : before.has(fact) ? "held" : "added");
  const picture = shape("svg", { viewBox: `0 0 ${width} ${height}`, class: "panel", "font-size": 12, "text-anchor": "middle" });
  for (const [name, fill] of Object.entries(inks)) {
    const marker = { id: `arrow-${name}`, viewBox: "0 0 8 8", refX: 7, refY: 4, markerWidth: 8, markerHeight: 8, orient: "auto" };
    picture.append(shape("marker", marker, shape("path", { d: "M0,0 L8,4 L0,8 z", fill })));
  }
  const flags = new Map(objects.map((name) => [name, []]));
  const drawn = new Map();
  const halo = { stroke: "white", "stroke-width": 3, "paint-order": "stroke" };
  for (const fact of [...fixedFacts(scene), ...facts]) {
    const [predicate, from, to, more] = wordsOf(fact);
    const ink = inkOf(fact);
    if (to === undefined) flags.get(from)?.push(shape("tspan", { fill: inks[ink] }, `${predicate} `));
    if (more !== undefined || !at.has(from) || !at.has(to) || from === to) continue;
    // Each further relation between the same two objects bends further out.
    const bend = (drawn.get(`${from} ${to}`) ?? 0) + 1;
    drawn.set(`${from} ${to}`, bend);
    const [[x1, y1], [x2, y2]] = [at.get(from), at.get(to)];
    const length = Math.hypot(x2 - x1, y2 - y1);
    const [dx, dy] = [(x2 - x1) / length, (y2 - y1) / length];
    const clear = Math.min(46 / Math.abs(dx), 15 / Math.abs(dy));
    const bent = (share) => [(x1 + x2) / 2 - share * bend * dy, (y1 + y2) / 2 + share * bend * dx];
    const d = `M${x1 + clear * dx},${y1 + clear * dy} Q${bent(28)} ${x2 - clear * dx},${y2 - clear * dy}`;
    const [x, y] = bent(14);
    picture.append(
      shape("path", { d, fill: "none", stroke: inks[ink], "marker-end": `url(#arrow-${ink})` }),
      shape("text", { x, y: y + 4, fill: inks[ink], ...halo }, predicate),
    );
  }
  const nodes = new Map(scene.nodes.map((node) => [node.id, node]));
  for (const [name, [x, y]] of at) {
    const about = Object.entries(nodes.get(name) ?? { id: name }).map(([key, value]) => `${key}: ${value}`);
    picture.append(shape("g", {},
      shape("title", {}, about.join("\n")),
      shape("rect", { x: x - 43, y: y - 12, width: 86, height: 24, rx: 12, fill: colourOf(kinds.get(name)) }),
      shape("text", { x, y: y + 4 }, shorten(name, 13)),
      shape("text", { x, y: y + 26, ...halo }, ...flags.get(name)),
    ));
  }

  const listed = (title, list) => {
    const more = list.length > MOST_LISTED ? ` and ${list.length - MOST_LISTED} more` : "";
    return list.length ? [tag("p", {}, tag("b", {}, title), ` ${list.slice(0, MOST_LISTED).join(" ")}${more}`)] : [];
  };
  const cut = all.length > objects.length ? ` Cut to ${objects.length} of ${all.length} objects.` : "";
  return [
    picture,
    tag("p", { class: "faint" }, `Green facts are new since the start, and grey ones never change.${cut}`),
    ...listed("New since the start:", added),
    ...listed("Gone, or no longer mattering:", removed),
    ...listed("Still holding:", facts.filter((fact) => before.has(fact))),
    ...listed("Numbers that have changed:", numbers(true)),
    ...listed("Numbers as at the start:", numbers(false)),
    ...listed("Goal:", [scene.graph.goal]),
    ...listed("Must always hold:", scene.graph.always ? [scene.graph.always] : []),
  ];
}
