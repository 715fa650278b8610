
// An episode's events. The replay, the list of events and the search follow each other.

const { events } = data;

/** @type {(step: number) => string} */
const secondsAt = (step) => `${(step / data.steps_per_second).toFixed(1)} s`;

/** The view at an event: the search whose plan was then followed, at that plan's step. @type {(event: number) => object} */
function viewAt(event) {
  const { search, plan_step: state } = events.findLast((it, place) => place <= event && "search" in it) ?? { search: 0, plan_step: 0 };
  return { search, state, event, step: events[event].step };
}

/** @type {(step: number) => void} */
const showStep = (step) => show({ ...viewAt(Math.max(0, events.findLastIndex((event) => event.step <= step))), step });

let playing = null;

function pause() {
  clearInterval(playing);
  playing = null;
  byId("play").textContent = "Play";
}

function play() {
  if (view.step === lastStep) showStep(0);
  playing = setInterval(() => (view.step < lastStep ? showStep(view.step + 1) : pause()), 1000 / data.steps_per_second);
  byId("play").textContent = "Pause";
}

/** @param {number} event */
function goToEvent(event) {
  pause();
  go(viewAt(event));
}

goToState = (state) => {
  pause();
  const begun = events.findIndex((it) => it.search === view.search && it.plan_step === state && it.event !== "planned");
  go(begun < 0 ? { state } : viewAt(begun));
};

/** @type {(step: number) => string} */
const shareAt = (step) => `${(100 * step) / Math.max(1, lastStep)}%`;

const cursor = tag("span", { class: "cursor" });

/** A bar for each try, and a mark for each alarm and search. The list of events says the same in words. */
function drawTimeline() {
  const marks = events.flatMap((event, place) => {
    const at = { style: `left: ${shareAt(event.step)}`, title: `${secondsAt(event.step)}: ${readable(event.text)}` };
    if (event.event === "alarm" || event.event === "planned") return [tag("span", { ...at, class: event.event })];
    const isTry = event.event === "switched" || (event.event === "began" && events[place + 1]?.event !== "switched");
    if (!isTry) return [];
    const end = events.slice(place + 1).find((it) => it.event !== "alarm");
    const style = `${at.style}; width: ${shareAt((end?.step ?? lastStep) - event.step)}`;
    return [tag("span", { ...at, style, class: end?.event === "achieved" ? "try achieved" : "try" }, readable(event.subgoal))];
  });
  const click = ({ clientX }) => {
    const { left, width } = lanes.getBoundingClientRect();
    showStep(Math.round(Math.min(1, Math.max(0, (clientX - left) / width)) * lastStep));
  };
  const lanes = tag("div", { class: "lanes", click }, ...marks, cursor);
  byId("timeline").append(tag("div", {}, ...["subgoals", "alarms", "searches"].map((name) => tag("div", {}, name))), lanes);
}

/** The first event of each search that was followed. */
const firstEvents = [...events.keys()].filter((place) => "search" in events[place] && events.findIndex((it) => it.search === events[place].search) === place);

/** @type {(place: number) => string} */
function searchTitle(place) {
  const { event, step } = events[place];
  const title = event === "switched" ? "the plan that the verifier preferred" : place === 0 ? "the first plan" : "the replan";
  return `${title}, at ${secondsAt(step)}`;
}

const eventItem = (event, place) =>
  tag("li", { class: event.event }, tag("button", { click: () => goToEvent(place) }, tag("time", {}, secondsAt(event.step)), " ", readable(event.text)));

fill(byId("events"), {}, events.map(eventItem));
fill(byId("which"), { change: () => goToEvent(firstEvents[byId("which").selectedIndex]) }, firstEvents.map((place) => tag("option", {}, searchTitle(place))));
fill(byId("moment"), { max: lastStep, input: () => showStep(Number(byId("moment").value)) }, []);
fill(byId("play"), { click: () => (playing === null ? play() : pause()) }, []);
drawTimeline();

followers.push(() => {
  byId("moment").value = view.step;
  byId("clock").value = `${secondsAt(view.step)} of ${secondsAt(lastStep)}`;
  byId("which").selectedIndex = firstEvents.findIndex((place) => events[place].search === view.search);
  cursor.style.left = shareAt(view.step);
  markCurrent(byId("events"), view.event);
  drawWorld(view.step);
});
