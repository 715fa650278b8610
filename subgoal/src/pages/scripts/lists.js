
// Lists of buttons, such as the plan and the events. Each is one stop for the Tab key, and says how much of it is out of sight.

/** The button of `item` becomes the one that the Tab key stops at. @type {(list: Element, item?: Element) => void} */
function setTabStop(list, item) {
  list.querySelector("[tabindex='0']")?.setAttribute("tabindex", -1);
  item?.firstChild.setAttribute("tabindex", 0);
}

/** @param {Element} list */
function sayWhatIsCut(list) {
  const items = [...list.children];
  const above = items.filter((it) => it.offsetTop < list.scrollTop - 1).length;
  const below = items.filter((it) => it.offsetTop + it.offsetHeight > list.scrollTop + list.clientHeight + 1).length;
  const parts = [above && `↑ ${above} more above`, below && `↓ ${below} more below`];
  list.nextElementSibling.textContent = parts.filter(Boolean).join(", ");
}

/** @type {(list: Element, items: Element[]) => void} */
function setItems(list, items) {
  list.replaceChildren();
  for (const item of items) {
    item.firstChild.setAttribute("tabindex", -1);
    list.append(item);
  }
  setTabStop(list, items[0]);
  sayWhatIsCut(list);
}

/**
 * Marks the button of one item of `list` as the current one, and scrolls to it within the list alone.
 * @param {Element} list
 * @param {number} place With none there, nothing is marked.
 */
function markCurrent(list, place) {
  const [old, item] = [list.querySelector("[aria-current]"), list.children[place]];
  if (old === item?.firstChild) return;
  old?.removeAttribute("aria-current");
  if (!item) return;
  item.firstChild.setAttribute("aria-current", "true");
  setTabStop(list, item);
  const isInSight = item.offsetTop >= list.scrollTop && item.offsetTop + item.offsetHeight <= list.scrollTop + list.clientHeight;
  if (!isInSight) list.scrollTop = item.offsetTop - list.clientHeight / 3;
}

for (const list of document.querySelectorAll(".list")) {
  const keydown = (event) => {
    const [at, last] = [[...list.children].indexOf(event.target.parentElement), list.children.length - 1];
    const place = { ArrowUp: at - 1, ArrowDown: at + 1, PageUp: at - 10, PageDown: at + 10, Home: 0, End: last }[event.key];
    if (place === undefined) return;
    event.preventDefault();
    const button = list.children[Math.max(0, Math.min(last, place))].firstChild;
    button.focus();
    button.click();
  };
  list.after(tag("p", { class: "cut-off faint", "aria-hidden": "true" }));
  fill(list, { keydown, scroll: () => sayWhatIsCut(list) }, []);
  addEventListener("resize", () => sayWhatIsCut(list));
}
