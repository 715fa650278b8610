
// An episode's world, drawn from two sides.

const { solids } = data.film;
const lastStep = data.film.frames.length - 1;

/** Each solid's pose at each step: its position, then its rotation as a quaternion. @type {number[][][]} */
const poses = [];
for (const frame of data.film.frames) {
  poses.push(frame.map((pose, solid) => pose?.map((number) => number / 1e4) ?? poses.at(-1)[solid]));
}

/** A solid's corners in the world, in millimetres. @type {(solid: number, step: number) => number[][]} */
function cornersOf(solid, step) {
  const pose = poses[step][solid];
  const axis = pose.slice(3, 6);
  const cross = ([a, b, c], [d, e, f]) => [b * f - c * e, c * d - a * f, a * e - b * d];
  return solids[solid].corners.map((corner) => {
    const turn = cross(axis, corner);
    const twice = cross(axis, turn);
    return corner.map((number, index) => 1000 * (pose[index] + number + 2 * (pose[6] * turn[index] + twice[index])));
  });
}

/** The convex hull, by Andrew's monotone chain. @type {(points: number[][]) => number[][]} */
function outline(points) {
  const half = (sorted) => {
    const chain = [];
    const turnsLeft = ([a, b], [c, d], [e, f]) => (c - a) * (f - b) > (d - b) * (e - a);
    for (const point of sorted) {
      while (chain.length > 1 && !turnsLeft(chain.at(-2), chain.at(-1), point)) chain.pop();
      chain.push(point);
    }
    return chain.slice(0, -1);
  };
  const sorted = [...points].sort((a, b) => a[0] - b[0] || a[1] - b[1]);
  return [...half(sorted), ...half(sorted.reverse())];
}

/** How each side flattens a point, and how near to the eye it is. */
const sides = solids.length === 0 ? {} : {
  above: { flatten: ([x, y]) => [x, -y], nearness: ([, , z]) => z },
  front: { flatten: ([x, , z]) => [x, -z], nearness: ([, y]) => -y },
};

for (const [id, side] of Object.entries(sides)) {
  const steps = Array.from({ length: 41 }, (_, index) => Math.round((index * lastStep) / 40));
  const points = steps.flatMap((step) => solids.flatMap((_, solid) => cornersOf(solid, step))).map(side.flatten);
  const [[left, right], [top, bottom]] = [0, 1].map((axis) => rangeOf(points.map((point) => point[axis])));
  side.textSize = Math.max((right - left) / 36, (bottom - top) / 22);
  const margin = 2 * side.textSize;
  side.frame = [left - margin, top - margin, right + margin, bottom + margin];
  byId(id).setAttribute("viewBox", `${left - margin} ${top - margin} ${right - left + 2 * margin} ${bottom - top + 2 * margin}`);
}

/** @param {number} step */
function drawWorld(step) {
  for (const [id, side] of Object.entries(sides)) {
    const drawn = solids.map((solid, index) => {
      const corners = cornersOf(index, step);
      return { ...solid, points: outline(corners.map(side.flatten)), nearness: Math.max(...corners.map(side.nearness)) };
    });
    const polygon = ({ kind, points }) => {
      const fill = { gripper: "#39424e", furniture: "#dfe3e8" }[kind] ?? colourOf(kind);
      const opacity = kind === "furniture" ? 0.55 : 0.92;
      return shape("polygon", { points: points.join(" "), fill, "fill-opacity": opacity, stroke: "#667080", "stroke-width": 0.8 });
    };
    const named = new Map(drawn.filter((solid) => solid.name && id === "above").map((solid) => [solid.name, solid.points]));
    const room = roomIn(side.frame);
    const nameOf = ([name, points]) => {
      const x = points.reduce((sum, point) => sum + point[0], 0) / points.length;
      return label(room, name, [x, Math.max(...points.map((point) => point[1])) + 0.7 * side.textSize], side.textSize);
    };
    const table = id === "front" ? [shape("path", { d: "M-1e6,0 H1e6", stroke: "#667080" })] : [];
    byId(id).replaceChildren(...table, ...drawn.sort((a, b) => a.nearness - b.nearness).map(polygon), ...[...named].flatMap(nameOf));
  }
}
