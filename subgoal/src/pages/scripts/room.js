
// Room in a picture for names and pins, so that none covers another.

/** The width of a text, for each unit of its font's size. @type {(text: string) => number} */
const widthOf = (() => {
  const pen = Object.assign(document.createElement("canvas").getContext("2d"), { font: "100px system-ui, sans-serif" });
  return (text) => pen.measureText(text).width / 100;
})();

/**
 * Hands out the room within `[left, top, right, bottom]`.
 * @param {number[]} frame
 * @returns {(near: number[], size: number[], rings: number) => number[] | undefined} Takes the free place for a thing of this
 *   `size` whose middle is nearest to `near`, within so many `rings` of its height around it.
 */
function roomIn([left, top, right, bottom]) {
  const taken = [];
  return ([x, y], [width, height], rings) => {
    const isFree = ([x, y]) =>
      x - width / 2 >= left && x + width / 2 <= right && y - height / 2 >= top && y + height / 2 <= bottom &&
      taken.every((it) => 2 * Math.abs(it.x - x) >= it.width + width || 2 * Math.abs(it.y - y) >= it.height + height);
    const start = Math.max(left + width / 2, Math.min(right - width / 2, x));
    for (let ring = 0; ring <= 2 * rings; ring++) {
      const turns = Array.from({ length: Math.max(1, 6 * ring) }, (_, turn) => (Math.PI * turn) / Math.max(1, 3 * ring));
      const place = turns.map((it) => [start + (ring * height * Math.sin(it)) / 2, y + (ring * height * Math.cos(it)) / 2]).find(isFree);
      if (place) {
        taken.push({ x: place[0], y: place[1], width, height });
        return place;
      }
    }
  };
}

/** A line from a thing to its pin or name. @type {(from: number[], to: number[]) => Element} */
const leader = (from, to) => shape("path", { d: `M${from} L${to}`, class: "leader" });

/**
 * A name as near to `at` as there is `room` for, with a line to it if it had to move. With no room nearby, it is left out.
 * @type {(room: Function, name: string, at: number[], size: number) => Element[]}
 */
function label(room, name, at, size) {
  const place = room(at, [size * (widthOf(name) + 0.4), size * 1.4], 4);
  if (!place) return [];
  const text = shape("text", { x: place[0], y: place[1] + 0.35 * size, "font-size": size, "stroke-width": size / 4, class: "name" }, name);
  return Math.abs(place[1] - at[1]) > size / 2 || Math.abs(place[0] - at[0]) > size ? [leader(at, place), text] : [text];
}
