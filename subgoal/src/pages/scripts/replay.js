
// An episode's events. The replay, the list of events and the search follow each other.

const { events } = data;

for (const { event, search, value } of events) if (event === "planned" && value !== null && data.searches[search]) data.searches[search].predicted = value;

/** Those that a try goes on through. @type {(event: object) => boolean} */
const isAside = ({ event }) => ["alarm", "disturbed", "sensed"].includes(event);

/** The event at which the try that began at `place` has ended. @type {(place: number) => object | undefined} */
const endOfTry = (place) => events.find((it, later) => later > place && !isAside(it));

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

function stop() {
  pause();
  remember();
}

function play() {
  if (view.step === lastStep) showStep(0);
  playing = setInterval(() => (view.step < lastStep ? showStep(view.step + 1) : stop()), 1000 / data.steps_per_second);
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

objectsSeenIn = (state) => {
  const isStep = (it) => it.search === view.search && it.plan_step === state - 1 && it.event !== "planned";
  const end = data.searches[view.search].nodes[state].on_plan && events.map((it, place) => isStep(it) && endOfTry(place)).find((it) => it?.event === "achieved");
  const sightings = end ? data.sightings.filter((it) => it.step <= end.step) : [];
  return sightings.length ? [...new Map(sightings.flatMap((it) => it.nodes).map((it) => [it.id, it])).values()] : undefined;
};

/** @type {(step: number) => string} */
const shareAt = (step) => `${(100 * step) / Math.max(1, lastStep)}%`;

const cursor = tag("span", { class: "cursor" });

/** A bar for each try, and a mark for each alarm, disturbance and search. The list of events says the same in words. */
function drawTimeline() {
  const marks = events.flatMap((event, place) => {
    const at = { style: `left: ${shareAt(event.step)}`, title: `${secondsAt(event.step)}: ${readable(event.text)}`, "data-event": place };
    const isLoss = event.event === "ended" && event.stop !== "goal";
    if (isLoss || ["alarm", "disturbed", "planned"].includes(event.event)) return [tag("span", { ...at, class: `mark ${event.event}` })];
    const isTry = event.event === "switched" || (event.event === "began" && events[place + 1]?.event !== "switched");
    if (!isTry) return [];
    const end = endOfTry(place);
    const style = `${at.style}; width: ${shareAt((end?.step ?? lastStep) - event.step)}`;
    const kind = end?.event === "achieved" || end?.stop === "goal" ? "achieved" : end?.stop === "failed" ? "lost" : "";
    return [tag("span", { ...at, style, class: `try ${kind}` }, readable(event.subgoal))];
  });
  const click = ({ clientX, target }) => {
    if (target.matches(".mark")) return goToEvent(Number(target.dataset.event));
    const { left, width } = lanes.getBoundingClientRect();
    showStep(Math.round(Math.min(1, Math.max(0, (clientX - left) / width)) * lastStep));
    remember();
  };
  const lanes = tag("div", { class: "lanes", click }, ...marks, cursor);
  byId("timeline").append(tag("div", {}, ...["subgoals", "alarms", "searches", "the world"].map((name) => tag("div", {}, name))), lanes);
}

/** The first event of each search that was followed. */
const firstEvents = [...events.keys()].filter((place) => "search" in events[place] && events.findIndex((it) => it.search === events[place].search) === place);

/** @type {(place: number) => string} */
function searchTitle(place) {
  const { event, step } = events[place];
  const title = event === "switched" ? "the plan that the verifier preferred" : place === 0 ? "the first plan" : "the replan";
  return `${title}, at ${secondsAt(step)}`;
}

/** What led to the search whose first event is at `place`: all that went wrong since the last try began. @type {(place: number) => string} */
function occasionOf(place) {
  if (events[place].event !== "planned" || place === 0) return "";
  const since = events.slice(events.findLastIndex((it, earlier) => earlier < place && it.event === "began") + 1, place);
  const told = (...kinds) => since.filter((it) => kinds.includes(it.event)).map((it) => readable(it.text).replace(/^\w+: /, ""));
  const reasons = told("sensed", "gave-up", "fired").join("; ") || "it was searched while the last subgoal ran";
  return `Why it planned again: ${reasons}.${told("disturbed").length ? ` Before that: ${told("disturbed").join("; ")}.` : ""}`;
}

const eventItem = (event, place) =>
  tag("li", { class: `${event.event} ${event.stop ?? ""}` }, tag("button", { click: () => goToEvent(place) }, tag("time", {}, secondsAt(event.step)), " ", readable(event.text)));

setItems(byId("events"), events.map(eventItem));
fill(byId("which"), { change: () => goToEvent(firstEvents[byId("which").selectedIndex]) }, firstEvents.map((place) => tag("option", {}, searchTitle(place))));
fill(byId("moment"), { max: lastStep, input: () => showStep(Number(byId("moment").value)), change: remember }, []);
fill(byId("play"), { click: () => (playing === null ? play() : stop()) }, []);
drawTimeline();

followers.push(() => {
  byId("moment").value = view.step;
  byId("clock").value = `${secondsAt(view.step)} of ${secondsAt(lastStep)}`;
  byId("which").selectedIndex = firstEvents.findIndex((place) => events[place].search === view.search);
  byId("occasion").textContent = byId("which").selectedIndex < 0 ? "" : occasionOf(firstEvents[byId("which").selectedIndex]);
  cursor.style.left = shareAt(view.step);
  markCurrent(byId("events"), view.event);
  drawWorld(view.step);
});
