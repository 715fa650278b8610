"use strict";

const data = JSON.parse(document.getElementById("data").textContent);

/** @param {string} id */
const byId = (id) => document.getElementById(id);

/**
 * Strings among the children become text nodes, so no name is ever read as markup.
 * @param {Element} element
 * @param {Record<string, string | number | Function>} attributes A function is a listener.
 * @param {(Node | string)[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  element.append(...children);
  return element;
}

/** @type {(name: string, attributes?: object, ...children: (Node | string)[]) => Element} */
const tag = (name, attributes = {}, ...children) => fill(document.createElement(name), attributes, children);

/** @type {(name: string, attributes?: object, ...children: (Node | string)[]) => Element} */
const shape = (name, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);

/** @type {(text: string, most: number) => string} */
const shorten = (text, most) => (text.length > most ? `${text.slice(0, Math.max(0, most - 1))}…` : text);

/** A pale colour for each kind of thing, the same all over the page. @type {(kind: string) => string} */
const colourOf = (() => {
  const kinds = [];
  const colours = ["#bfe0f5", "#fbd9a5", "#bfe8d5", "#f2cfe2", "#f3eeaa", "#d8d3f2"];
  return (kind) => colours[(kinds.includes(kind) ? kinds.indexOf(kind) : kinds.push(kind) - 1) % colours.length];
})();
