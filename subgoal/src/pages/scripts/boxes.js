
// A state's boxes, with the places that the search drew for them coloured by their value.

/** @typedef {{name: string, low: number[], high: number[]}} Box Its corners have two or three numbers. */

/** The colours from the least value to the greatest, after viridis. */
const RAMP = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];

/** The best places get a pin with the number of their row. */
const MOST_PINS = 32;

/** The sizes of a pin and of a name, in pixels. */
const [PIN, NAME] = [26, 13];

/** The name of an object's number in a state. @type {(attribute: string, object: object) => string} */
const termOf = (attribute, object) => `(${attribute} ${object.id.toLowerCase()})`;

/** @type {(share: number) => string} */
function rampAt(share) {
  const at = share * (RAMP.length - 1);
  const [from, to] = [RAMP[Math.floor(at)], RAMP[Math.ceil(at)]];
  return `rgb(${from.map((channel, index) => Math.round(channel + (to[index] - channel) * (at % 1))).join(" ")})`;
}

/**
 * An object's `box`, or else its `x` and `y` as the lowest corner of its `width` and `depth`.
 * @param {object} object A node of the scene.
 * @param {Record<string, number>[]} numbers What replaces its attributes, the latest first.
 * @returns {Box | null}
 */
function boxOf(object, numbers) {
  const read = (attribute, own = object[attribute]) =>
    [...numbers.map((it) => it[termOf(attribute, object)] ?? it[`(${attribute} ${object.id})`]), own].find((it) => typeof it === "number");
  const ends = [0, 1, 2, 3, 4, 5].map((index) => read(`box-${index}`, object.box?.[index])).filter((it) => it !== undefined);
  if (ends.length === 4 || ends.length === 6) {
    return { name: object.id, low: ends.slice(0, ends.length / 2), high: ends.slice(ends.length / 2) };
  }
  const [place, size] = [[read("x"), read("y")], [read("width"), read("depth")]];
  if (place.includes(undefined) && size.includes(undefined)) return null;
  const low = place.map((it) => it ?? 0);
  return { name: object.id, low, high: low.map((it, axis) => it + (size[axis] ?? 0)) };
}

/** @typedef {{subgoal: object, box: Box, colour: string, rank: number}} Place Its rank is its subgoal's row in the table. */

/** A state's subgoals as its table lists them. @type {(node: object) => object[]} */
const ranked = (node) => [...node.subgoals].sort((a, b) => b.chosen - a.chosen || b.value - a.value);

/** Where each subgoal of `node` puts a box, the best first. @type {(scene: object, node: object) => Place[]} */
function placesOf(scene, node) {
  const objects = new Map(scene.nodes.map((object) => [object.id, object]));
  const places = Object.entries(node.changes ?? {}).flatMap(([place, { numbers = {} }]) => {
    const owners = new Set(Object.keys(numbers).map((term) => objects.get(term.slice(1, -1).split(" ")[1])));
    return [...owners].filter(Boolean).flatMap((object) => {
      const [box, before] = [boxOf(object, [numbers, node.numbers ?? {}]), boxOf(object, [node.numbers ?? {}])];
      return JSON.stringify(box) === JSON.stringify(before) ? [] : [{ subgoal: node.subgoals[place], box }];
    });
  });
  const [least, most] = rangeOf(places.map((it) => it.subgoal.value));
  const ranks = new Map(ranked(node).map((subgoal, place) => [subgoal, place + 1]));
  const colour = ({ value }) => rampAt(most > least ? (value - least) / (most - least) : 1);
  return places.map((it) => ({ ...it, colour: colour(it.subgoal), rank: ranks.get(it.subgoal) })).sort((a, b) => a.rank - b.rank);
}

/** The smallest box around `boxes`, along x and the axis `up`. @type {(boxes: Box[], up: number) => number[][]} */
const boundsOf = (boxes, up) => [0, up].map((axis) => rangeOf(boxes.flatMap((box) => [box.low[axis], box.high[axis]])));

/**
 * @param {(Box & {kind: string, isStale: boolean})[]} boxes
 * @param {Place[]} places
 * @param {Box[]} framed Those that must be in sight.
 * @param {number} up The axis that points up the page: 1 from above, and 2 from the front.
 */
function drawSide(boxes, places, framed, up) {
  const [[left, right], [bottom, top]] = boundsOf(framed, up);
  // The picture's unit is the screen's pixel, so that names and pins have one size in any world and on any screen.
  const width = byId("boxes").clientWidth - 2;
  const scale = Math.min((width - 2 * PIN) / (right - left || 1), 320 / (top - bottom || 1));
  const height = Math.max(4 * PIN, scale * (top - bottom) + 2 * PIN);
  const [x, y] = [(it) => width / 2 + scale * (it - (left + right) / 2), (it) => height / 2 - scale * (it - (bottom + top) / 2)];
  const rectangle = ({ low, high }, style, ...children) =>
    shape("rect", { x: x(low[0]), y: y(high[up]), width: scale * Math.abs(high[0] - low[0]), height: scale * Math.abs(high[up] - low[up]), ...style }, ...children);
  const middle = ({ low, high }) => [x((low[0] + high[0]) / 2), y((low[up] + high[up]) / 2)];
  const circle = ([cx, cy], r, style, ...children) => shape("circle", { cx, cy, r, ...style }, ...children);
  const area = ({ low, high }) => (high[0] - low[0]) * (high[up] - low[up]);
  const room = roomIn([0, 0, width, height]);

  const title = up === 1 ? "The boxes from above" : "The boxes from the front";
  const picture = shape("svg", { viewBox: `0 0 ${width} ${height}`, class: "panel boxes", role: "img", "aria-label": title });
  const bySize = [...boxes].sort((a, b) => area(b) - area(a));
  for (const box of bySize) {
    const style = { class: box.isStale ? "box stale" : "box", fill: colourOf(box.kind), click: () => byId("named").replaceChildren(` That is ${box.name}.`) };
    picture.append(area(box) > 0 ? rectangle(box, style, shape("title", {}, box.name)) : circle(middle(box), 7, style, shape("title", {}, box.name)));
  }
  for (const { subgoal, box, colour, rank } of [...places].reverse()) {
    const chosen = subgoal.chosen ? " chosen" : "";
    picture.append(rectangle(box, { class: `outline${chosen}`, stroke: colour, fill: colour, "data-rank": rank }));
    picture.append(circle(middle(box), 3, { class: `place${chosen}`, fill: colour }));
  }
  const pins = places.slice(0, MOST_PINS).flatMap(({ subgoal, box, colour, rank }) => {
    const at = room(middle(box), [PIN, PIN], 12);
    if (!at) return [];
    picture.append(leader(middle(box), at));
    return shape("g", { class: subgoal.chosen ? "pin chosen" : "pin", "data-rank": rank, click: () => pick(rank) },
      circle(at, PIN / 2 - 2.5, { stroke: colour }), shape("text", { x: at[0], y: at[1] + 0.35 * NAME, "font-size": NAME }, `${rank}`),
      shape("title", {}, `${readable(subgoal.subgoal)}: ${fixed(subgoal.value)}`));
  });
  const names = bySize.flatMap((box) => {
    const [[across, down], isLarge] = [middle(box), scale * (box.high[up] - box.low[up]) > 0.5 * height];
    const isInSight = across > 0 && across < width && down > 0 && down < height;
    return isInSight ? label(room, box.name, [across, area(box) === 0 || isLarge ? y(box.high[up]) - NAME : down], NAME) : [];
  });
  for (const part of [...names.filter((it) => it.matches(".leader")), ...pins, ...names.filter((it) => it.matches(".name"))]) picture.append(part);
  return picture;
}

/** The boxes of a state, and what they show. One is stale if its facts have changed, and nothing says where it has gone. */
function boxesIn({ scene, nodes }, number) {
  const [node, seen] = [nodes[number], objectsSeenIn(number)];
  const [now, before] = [new Set(node.state), new Set(nodes[0].state)];
  const changed = [...node.state.filter((it) => !before.has(it)), ...nodes[0].state.filter((it) => !now.has(it))];
  const actedOn = new Set(changed.map((fact) => fact.slice(1, -1).split(" ")[1]));
  const boxes = (seen ?? scene.nodes).flatMap((object) => {
    const box = boxOf(object, [node.numbers ?? {}]);
    const isTracked = ["x", "y", "box-0", "box-1", "box-2"].some((it) => termOf(it, object) in (node.numbers ?? {}));
    return box ? [{ ...box, kind: object.type, isStale: !seen && !isTracked && actedOn.has(object.id.toLowerCase()) }] : [];
  });
  const caption =
    number === 0 ? "Things as they were when the search began."
    : seen ? "Things as the robot then saw them, and as planned where the skills move them."
    : boxes.some((box) => box.isStale) ? "The skills do not say where things go, so the dashed ones are where they were when the search began."
    : "Things as the search expects them.";
  return { boxes, caption };
}

/**
 * The pictures of a state, if its scene has boxes.
 * @type {(search: object, number: number, places: Place[]) => Element[]}
 */
function drawBoxes(search, number, places) {
  const { boxes, caption } = search.nodes[number].state ? boxesIn(search, number) : { boxes: [] };
  if (!boxes.length) return [];
  const targets = places.map((place) => place.box);
  const sides = [...boxes, ...targets].every((box) => box.low.length === 3) ? [1, 2] : [1];
  const figure = tag("figure");
  const about = tag("p", { class: "faint caption" }, caption, " Choose a box for its name.", tag("b", { id: "named", "aria-live": "polite" }));
  const draw = (framed) => figure.replaceChildren(...sides.map((up) => drawSide(boxes, places, framed, up)));
  if (!places.length) {
    draw(boxes);
    return [figure, about];
  }

  const around = boundsOf(targets, 1);
  const near = boxes.filter((box) => around.every(([low, high], axis) => box.low[axis] <= high && box.high[axis] >= low));
  draw([...near, ...targets]);
  const whole = tag("input", { type: "checkbox", change: () => draw([...(whole.checked ? boxes : near), ...targets]) });
  const [least, most] = rangeOf(places.map((it) => it.subgoal.value));
  const ramp = tag("span", { class: "ramp", style: `background: linear-gradient(to right, ${[0, 0.25, 0.5, 0.75, 1].map(rampAt)})` });
  const count = places.length === 1 ? "The one place that was drawn" : `The ${places.length} places that were drawn`;
  const scale = most > least ? [`, by value from ${fixed(least)} `, ramp, ` to ${fixed(most)}. `] : [`, at a value of ${fixed(most)}. `];
  const key = `A pin has the number of its row below${places.length > MOST_PINS ? `, and the best ${MOST_PINS} have one` : ""}. `;
  return [figure, about, tag("p", { class: "faint" }, count, ...scale, key, tag("label", {}, whole, " Whole scene"))];
}
