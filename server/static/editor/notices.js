// The messages below the header: at most one per topic.

import { createButton, createElement, getElement } from "./dom.js";

const container = getElement("notice");
const noticesByTopic = new Map();

/** `action`, `{ label, run }`, replaces the button that dismisses the notice. */
export function showNotice(topic, message, action = { label: "Dismiss", run: () => hideNotice(topic) }) {
  if (noticesByTopic.get(topic)?.firstChild.textContent === message) return;
  hideNotice(topic);
  const notice = createElement("p", {}, createElement("span", {}, message), createButton(action.label, action.run));
  noticesByTopic.set(topic, container.appendChild(notice));
}

export function hideNotice(topic) {
  noticesByTopic.get(topic)?.remove();
  noticesByTopic.delete(topic);
}
