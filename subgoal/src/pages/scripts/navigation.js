
// What the page shows. It is kept in the address, so that Back, a reload and a link all show the same.

/** The search, the state in it, and in a replay the event and the control step. */
const FIRST_VIEW = { search: data.events?.[0]?.search ?? 0, state: 0, event: 0, step: 0 };
let view = {};

/** Each part of the page, as a function of the view before. @type {((before: object) => void)[]} */
const followers = [];

/** Changes the view, and leaves no trace in the history. @param {object} change */
function show(change) {
  const before = view;
  view = { ...view, ...change };
  for (const follow of followers) follow(before);
}

/** Changes the view so that Back undoes it. @param {object} change */
function go(change) {
  show(change);
  location.hash = new URLSearchParams(view);
}

/** Puts the view into the address, with no new entry in the history. */
const remember = () => history.replaceState(null, "", `#${new URLSearchParams(view)}`);

function showAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const wanted = Object.fromEntries(Object.entries(FIRST_VIEW).map(([key, first]) => [key, Number(given.get(key) ?? first)]));
  const isInReplay = !data.film || (data.events[wanted.event] && data.film.frames[wanted.step]);
  show(data.searches[wanted.search]?.nodes[wanted.state] && isInReplay ? wanted : FIRST_VIEW);
}

/** Shows a state of the present search. A replay replaces this, to move along. @type {(state: number) => void} */
let goToState = (state) => go({ state });

/** The objects as the robot saw them in a state of the present search. Only a replay knows. @type {(state: number) => object[] | undefined} */
let objectsSeenIn = () => undefined;

addEventListener("hashchange", showAddress);
