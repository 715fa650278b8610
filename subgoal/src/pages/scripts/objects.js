
// A state's scene graph as a list: each object with its facts and numbers.

const FIRST_OBJECTS = 100;

/** The facts of a node-link scene, as text. @type {(scene: object) => string[]} */
const fixedFacts = (scene) => [
  ...scene.nodes.flatMap((node) => Object.keys(node).filter((key) => node[key] === true).map((key) => `(${key} ${node.id})`)),
  ...scene.edges.map((edge) => `(${edge.relation} ${edge.source} ${edge.target})`),
  ...scene.graph.facts,
];

/**
 * Each object with what is said of it. Those that have changed since the start come first.
 * @returns {{name: string, kind: string, entries: [string, string][]}[]} An entry is a text and its class.
 */
function objectsIn({ scene, nodes: [root] }, node, seen = scene.nodes) {
  const whole = { name: "the whole scene", kind: "", entries: [] };
  const objects = new Map(scene.nodes.map(({ id, type }) => [id.toLowerCase(), { name: id, kind: type, entries: [] }]));
  const add = (term, text, style) => {
    const owners = [...new Set(term.slice(1, -1).split(" ").slice(1))].map((name) => objects.get(name.toLowerCase())).filter(Boolean);
    for (const owner of owners.length ? owners : [whole]) owner.entries.push([text, style]);
  };
  const [now, before] = [new Set(node.state), new Set(root.state)];
  for (const fact of now) add(fact, fact, before.has(fact) ? "" : "added");
  for (const fact of before) if (!now.has(fact)) add(fact, fact, "removed");
  for (const [term, value] of Object.entries(node.numbers ?? {})) {
    add(term, `${term} = ${brief(value)}`, root.numbers?.[term] === value ? "" : "added");
  }
  for (const [fact, chance] of Object.entries(node.confidences ?? {})) {
    add(fact, `${fact} ${percent(chance)}`, root.confidences?.[fact] === chance ? "" : "added");
  }
  for (const fact of fixedFacts(scene)) add(fact, fact, "faint");
  for (const object of seen.filter(({ id }) => objects.has(id.toLowerCase()))) {
    for (const [key, value] of Object.entries(object)) {
      const isChangeable = [key, `${key}-0`].some((name) => termOf(name, object) in (node.numbers ?? {}));
      const isNumeric = [value].flat().every((it) => typeof it === "number");
      if (isNumeric && !isChangeable) objects.get(object.id.toLowerCase()).entries.push([`${key} = ${[value].flat().map(brief).join(", ")}`, "faint"]);
    }
  }
  const hasChanged = ({ entries }) => entries.some(([, style]) => style === "added" || style === "removed");
  return [...(whole.entries.length ? [whole] : []), ...objects.values()].sort((a, b) => hasChanged(b) - hasChanged(a));
}

function showObjects() {
  if (!byId("scene").open) return;
  const search = data.searches[view.search];
  const node = search.nodes[view.state];
  if (!node.state) return byId("objects").replaceChildren("This state has no scene.");
  const sought = byId("find").value.trim().toLowerCase();
  const isSought = ({ name, kind, entries }) => [name, kind, ...entries.map(([text]) => text)].some((text) => text.toLowerCase().includes(sought));
  const item = ({ name, kind, entries }) => tag("li", {},
    tag("b", { class: "chip", style: `background: ${colourOf(kind)}` }, name), " ", tag("i", {}, kind),
    ...entries.flatMap(([text, style]) => [" ", tag(style === "removed" ? "del" : "span", { class: `fact ${style}` }, text)]),
  );
  const list = tag("ul", { class: "objects" });
  const more = appendSome(list, objectsIn(search, node, objectsSeenIn(view.state)).filter(isSought), item, FIRST_OBJECTS);
  const key = "Green is new since the start, struck out is gone, and the search takes what is grey for fixed.";
  byId("objects").replaceChildren(tag("p", { class: "faint" }, key), list, ...more);
}

fill(byId("scene"), { toggle: showObjects }, []);
fill(byId("find"), { input: showObjects }, []);
