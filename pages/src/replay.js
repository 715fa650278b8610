
// An episode's replay: the world from two sides, and a timeline of what happened.

const { solids } = data.film;
const lastStep = data.film.frames.length - 1;

/** Each solid's pose at each step: its position, then its rotation as a quaternion. @type {number[][][]} */
const poses = [];
for (const frame of data.film.frames) {
  poses.push(frame.map((pose, solid) => pose?.map((number) => number / 1e4) ?? poses.at(-1)[solid]));
}

/** @type {(step: number) => string} */
const secondsAt = (step) => `${(step / data.steps_per_second).toFixed(1)} s`;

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

/** How each view flattens a point, and how near to the eye it is. */
const views = solids.length === 0 ? {} : {
  above: { flatten: ([x, y]) => [x, -y], nearness: ([, , z]) => z },
  front: { flatten: ([x, , z]) => [x, -z], nearness: ([, y]) => -y },
};

for (const [id, view] of Object.entries(views)) {
  const steps = Array.from({ length: 41 }, (_, index) => Math.round((index * lastStep) / 40));
  const points = steps.flatMap((step) => solids.flatMap((_, solid) => cornersOf(solid, step))).map(view.flatten);
  const ends = (axis) => points.reduce(([low, high], it) => [Math.min(low, it[axis]), Math.max(high, it[axis])], [Infinity, -Infinity]);
  const [[left, right], [top, bottom]] = [ends(0), ends(1)];
  view.textSize = Math.max((right - left) / 48, (bottom - top) / 22);
  const margin = 2 * view.textSize;
  byId(id).setAttribute("viewBox", `${left - margin} ${top - margin} ${right - left + 2 * margin} ${bottom - top + 2 * margin}`);
}

/** A line keeps its width however large the world is. */
const hairline = { "vector-effect": "non-scaling-stroke" };

/** @param {number} step */
function drawWorld(step) {
  for (const [id, view] of Object.entries(views)) {
    const drawn = solids.map((solid, index) => {
      const corners = cornersOf(index, step);
      return { ...solid, points: outline(corners.map(view.flatten)), nearness: Math.max(...corners.map(view.nearness)) };
    });
    const polygon = ({ kind, points }) => {
      const fill = { gripper: "#39424e", furniture: "#dfe3e8" }[kind] ?? colourOf(kind);
      const opacity = kind === "furniture" ? 0.55 : 0.92;
      return shape("polygon", { points: points.join(" "), fill, "fill-opacity": opacity, stroke: "#667080", "stroke-width": 0.8, ...hairline });
    };
    const named = new Map(drawn.filter((solid) => solid.name && id === "above").map((solid) => [solid.name, solid.points]));
    const label = ([name, points]) => {
      const x = points.reduce((sum, point) => sum + point[0], 0) / points.length;
      const y = Math.max(...points.map((point) => point[1])) + view.textSize;
      return shape("text", { x, y, "font-size": view.textSize, "text-anchor": "middle" }, name);
    };
    const table = id === "front" ? [shape("path", { d: "M-1e6,0 H1e6", stroke: "#667080", ...hairline })] : [];
    byId(id).replaceChildren(...table, ...drawn.sort((a, b) => a.nearness - b.nearness).map(polygon), ...[...named].map(label));
  }
}

const [LANES_LEFT, LANES_WIDTH] = [110, 1150];
/** @type {(step: number) => number} */
const xAt = (step) => LANES_LEFT + (LANES_WIDTH * step) / Math.max(1, lastStep);
const cursor = shape("path", { stroke: "black", "stroke-width": 2, "pointer-events": "none" });

function drawTimeline() {
  const timeline = fill(byId("timeline"), { viewBox: "0 0 1272 84", "font-size": 12 }, []);
  ["subgoals", "gate alarms", "searches"].forEach((name, lane) => timeline.append(shape("text", { x: 0, y: 22 + 26 * lane }, name)));
  data.events.forEach((event, index) => {
    const x = xAt(event.step);
    const title = shape("title", {}, `${secondsAt(event.step)}: ${event.text}`);
    if (event.event === "alarm") timeline.append(shape("path", { d: `M${x},36 l6,12 h-12 z`, fill: "#e69f00" }, title));
    if (event.event === "planned") timeline.append(shape("circle", { cx: x, cy: 70, r: 6, fill: "#0072b2" }, title));
    if (event.event !== "began") return;
    const end = data.events.slice(index + 1).find((it) => it.event !== "alarm");
    const width = xAt(end?.step ?? lastStep) - x;
    const colour = end?.event === "achieved" ? "#bfe8d5" : "#f8cdb8";
    timeline.append(
      shape("rect", { x, y: 6, width: Math.max(1, width - 1), height: 24, rx: 3, fill: colour }, title),
      shape("text", { x: x + 3, y: 22, "pointer-events": "none" }, width > 24 ? shorten(event.subgoal, Math.floor(width / 6.8)) : ""),
    );
  });
  timeline.append(cursor);
  timeline.addEventListener("click", (click) => {
    const { x } = new DOMPoint(click.clientX, click.clientY).matrixTransform(timeline.getScreenCTM().inverse());
    goTo(Math.round(((x - LANES_LEFT) / LANES_WIDTH) * lastStep));
  });
}

/** @param {number} wanted */
function goTo(wanted) {
  const step = Math.max(0, Math.min(lastStep, wanted));
  byId("moment").value = step;
  byId("clock").value = `${secondsAt(step)} of ${secondsAt(lastStep)}`;
  cursor.setAttribute("d", `M${xAt(step)},0 v84`);
  [...byId("events").children].forEach((item, index) => item.classList.toggle("ahead", data.events[index].step > step));
  drawWorld(step);
}

let playing = null;
function togglePlay() {
  const moment = () => Number(byId("moment").value);
  if (playing === null && moment() === lastStep) goTo(0);
  clearInterval(playing);
  const advance = () => (moment() < lastStep ? goTo(moment() + 1) : togglePlay());
  playing = playing === null ? setInterval(advance, 1000 / data.steps_per_second) : null;
  byId("play").textContent = playing === null ? "Play" : "Pause";
}

const plans = data.events.filter((event) => event.event === "planned");
const options = plans.map((plan, index) => tag("option", {}, `search ${index + 1}, at ${secondsAt(plan.step)}`));
fill(byId("which"), { change: () => showSearch(data.searches[byId("which").selectedIndex]) }, options);
fill(byId("moment"), { max: lastStep, input: (event) => goTo(Number(event.target.value)) }, []);
fill(byId("play"), { click: togglePlay }, []);
fill(byId("events"), {}, data.events.map((it) => tag("li", { click: () => goTo(it.step) }, `${secondsAt(it.step)}  ${it.text}`)));
drawTimeline();
goTo(0);
