// DOM helpers. Users' text reaches the page only as text nodes.

import { createElement } from "../widget/elements.js";

export { createElement };
export const getElement = (id) => document.getElementById(id);
export const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const createButton = (label, onclick, properties = {}) => createElement("button", { type: "button", onclick, ...properties }, label);

/** Return a mark for each match of the global `pattern`. */
export const findMarks = (text, pattern, tagName) =>
  Array.from(text.matchAll(pattern), ({ 0: match, index }) => ({ span: [index, index + match.length], tagName }));

/** Return the nodes of `text`, with each of `marks`, `{ span, tagName }`, in an element. Of overlapping marks the first wins. */
export function markText(text, marks) {
  const nodes = [];
  let offset = 0;
  for (const { span: [start, end], tagName } of marks.toSorted((a, b) => a.span[0] - b.span[0])) {
    if (start < offset) continue;
    nodes.push(text.slice(offset, start), createElement(tagName, {}, text.slice(start, end)));
    offset = end;
  }
  return [...nodes, text.slice(offset)];
}

export function saveBlob(blob, fileName) {
  const href = URL.createObjectURL(blob);
  createElement("a", { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Wrap an event handler so that `output` shows its error after `prefix`, and is otherwise empty. */
export const withErrorOutput = (output, prefix, handler) => async (event) => {
  if (event?.type === "submit") event.preventDefault();
  output.textContent = "";
  try {
    await handler(event);
  } catch (error) {
    output.textContent = `${prefix}: ${error.message}`;
  }
};
