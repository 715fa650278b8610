
// A state's boxes, with the places that the search drew for them coloured by their value.

/** @typedef {{name: string, low: number[], high: number[]}} Box Its corners have two or three numbers. */

/** The colours from the least value to the greatest, after viridis. */
const RAMP = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];

/** Past this many boxes, only a pointer's tip names them. */
const MOST_LABELS = 40;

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
    [...numbers.map((it) => it[`(${attribute} ${object.id})`]), own].find((it) => typeof it === "number");
  const ends = [0, 1, 2, 3, 4, 5].map((index) => read(`box-${index}`, object.box?.[index])).filter((it) => it !== undefined);
  if (ends.length === 4 || ends.length === 6) {
    return { name: object.id, low: ends.slice(0, ends.length / 2), high: ends.slice(ends.length / 2) };
  }
  const [place, size] = [[read("x"), read("y")], [read("width"), read("depth")]];
  if (place.includes(undefined) && size.includes(undefined)) return null;
  const low = place.map((it) => it ?? 0);
  return { name: object.id, low, high: low.map((it, axis) => it + (size[axis] ?? 0)) };
}

/**
 * Where each subgoal of `node` puts a box, the best last.
 * @returns {{subgoal: object, box: Box, colour: string}[]}
 */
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
  for (const place of places) place.colour = rampAt(most > least ? (place.subgoal.value - least) / (most - least) : 1);
  return places.sort((a, b) => a.subgoal.chosen - b.subgoal.chosen || a.subgoal.value - b.subgoal.value);
}

/** The smallest box around `boxes`, along x and the axis `up`. @type {(boxes: Box[], up: number) => number[][]} */
const boundsOf = (boxes, up) => [0, up].map((axis) => rangeOf(boxes.flatMap((box) => [box.low[axis], box.high[axis]])));

/**
 * @param {(Box & {kind: string})[]} boxes
 * @param {{subgoal: object, box: Box, colour: string}[]} places
 * @param {Box[]} framed Those that must be in sight.
 * @param {number} up The axis that points up the page: 1 from above, and 2 from the front.
 */
function drawSide(boxes, places, framed, up) {
  const [[left, right], [bottom, top]] = boundsOf(framed, up);
  // The picture has units of its own, so that text and lines are the same size in any world.
  const scale = Math.min(440 / (right - left || 1), 320 / (top - bottom || 1));
  const [x, y] = [(it) => 30 + scale * (it - left), (it) => 24 + scale * (top - it)];
  const rectangle = ({ low, high }, style, ...children) =>
    shape("rect", { x: x(low[0]), y: y(high[up]), width: scale * Math.abs(high[0] - low[0]), height: scale * Math.abs(high[up] - low[up]), ...style }, ...children);
  const middle = ({ low, high }) => ({ cx: x((low[0] + high[0]) / 2), cy: y((low[up] + high[up]) / 2) });
  const area = ({ low, high }) => (high[0] - low[0]) * (high[up] - low[up]);

  const label = up === 1 ? "The boxes from above" : "The boxes from the front";
  const picture = shape("svg", { viewBox: `0 0 ${x(right) + 30} ${y(bottom) + 24}`, class: "panel boxes", role: "img", "aria-label": label });
  const labels = [];
  for (const box of [...boxes].sort((a, b) => area(b) - area(a))) {
    const [style, title] = [{ class: "box", fill: colourOf(box.kind) }, shape("title", {}, box.name)];
    picture.append(area(box) > 0 ? rectangle(box, style, title) : shape("circle", { ...middle(box), r: 7, ...style }, title));
    const isLarge = scale * (box.high[up] - box.low[up]) > 0.6 * y(bottom);
    const baseline = area(box) === 0 || isLarge ? y(box.high[up]) - (isLarge ? 5 : 10) : middle(box).cy + 4;
    labels.push(shape("text", { x: middle(box).cx, y: baseline }, box.name));
  }
  for (const { subgoal, box, colour } of places) {
    picture.append(rectangle(box, { class: subgoal.chosen ? "outline chosen" : "outline", stroke: colour, fill: colour }));
  }
  if (boxes.length <= MOST_LABELS) picture.append(...labels);
  for (const { subgoal, box, colour } of places) {
    const title = shape("title", {}, `${readable(subgoal.subgoal)}: ${fixed(subgoal.value)}`);
    const style = { class: subgoal.chosen ? "place chosen" : "place", fill: colour, "data-value": subgoal.value };
    picture.append(shape("circle", { ...middle(box), r: subgoal.chosen ? 9 : 6, ...style }, title));
  }
  return picture;
}

/**
 * The pictures of a state, if its scene has boxes.
 * @param {{subgoal: object, box: Box, colour: string}[]} places
 * @returns {Element[]}
 */
function drawBoxes(scene, node, places) {
  const boxes = scene.nodes.flatMap((object) => {
    const box = boxOf(object, [node.numbers ?? {}]);
    return box ? [{ ...box, kind: object.type }] : [];
  });
  if (!node.state || !boxes.length) return [];
  const targets = places.map((place) => place.box);
  const sides = [...boxes, ...targets].every((box) => box.low.length === 3) ? [1, 2] : [1];
  const figure = tag("figure");
  const draw = (framed) => figure.replaceChildren(...sides.map((up) => drawSide(boxes, places, framed, up)));
  if (!places.length) {
    draw(boxes);
    return [figure];
  }

  const around = boundsOf(targets, 1);
  const near = boxes.filter((box) => around.every(([low, high], axis) => box.low[axis] <= high && box.high[axis] >= low));
  draw([...near, ...targets]);
  const whole = tag("input", { type: "checkbox", change: () => draw([...(whole.checked ? boxes : near), ...targets]) });
  const [least, most] = rangeOf(places.map((it) => it.subgoal.value));
  const ramp = tag("span", { class: "ramp", style: `background: linear-gradient(to right, ${[0, 0.25, 0.5, 0.75, 1].map(rampAt)})` });
  const count = places.length === 1 ? "The one place that was drawn" : `The ${places.length} places that were drawn`;
  const scale = most > least ? [`, by value from ${fixed(least)} `, ramp, ` to ${fixed(most)}. `] : [`, at a value of ${fixed(most)}. `];
  return [figure, tag("p", { class: "faint" }, count, ...scale, "The plan's is ringed. ", tag("label", {}, whole, " Whole scene"))];
}
