// The active segment's fuzzy matches and terms, beside the list.

import { callApi } from "./api.js";
import { createButton, createElement, getElement } from "./dom.js";

const DIFF_TAG_NAMES = { equal: "span", delete: "del", insert: "ins" };

export function setUpMatches(state, editor) {
  const [matchList, termList] = ["matches", "terms"].map(getElement);
  let matches = [];
  let requestNumber = 0;

  function createMatchItem({ target, score, diff }, index) {
    const { source_lang, target_lang } = state.job.languages;
    const percentage = score === 1 ? 100 : Math.min(Math.round(100 * score), 99);
    return createElement(
      "li",
      {},
      createElement("b", { className: percentage === 100 ? "score exact" : "score" }, `${percentage}%`),
      createElement("p", { lang: source_lang, dir: "auto" }, ...diff.map(({ op, text }) => createElement(DIFF_TAG_NAMES[op], {}, text))),
      createElement("kbd", {}, `Ctrl ${index + 1}`),
      createButton(target, () => editor.insertText(target), { lang: target_lang, dir: "auto", title: "Use this translation" }),
    );
  }

  function createTermItem({ source, target, forbidden }) {
    const translation = forbidden
      ? createElement("span", { className: "forbidden" }, createElement("s", {}, target), " forbidden")
      : createButton(target, () => editor.insertText(target, { atCaret: true }), { title: "Insert this term" });
    return createElement("li", {}, createElement("bdi", {}, source), translation);
  }

  function renderResult(result, emptyMessage = "None for this segment.") {
    ({ matches } = result);
    const terms = result.terms.filter(({ source }) => source);
    matchList.replaceChildren(...matches.map(createMatchItem));
    termList.replaceChildren(...terms.map(createTermItem));
    matchList.dataset.empty = termList.dataset.empty = emptyMessage;
    getElement("reference-count").textContent = matches.length + terms.length || "";
    if (!editor.row) return;
    editor.row.termSpans = terms.flatMap(({ spans = [] }) => spans);
    editor.row.renderSource();
  }

  async function refreshMatches() {
    const currentNumber = ++requestNumber;
    const emptyResult = { matches: [], terms: [] };
    if (!state.activeSegment) return;
    if (!state.projectInfo) return renderResult(emptyResult, state.project ? undefined : "No project is selected.");
    renderResult(emptyResult, "…");
    try {
      const result = await callApi("POST", "matches", { ...state.requestScope, source: state.activeSegment.source, diff: true, spans: true });
      if (currentNumber === requestNumber) renderResult(result);
    } catch (error) {
      if (currentNumber === requestNumber) renderResult(emptyResult, error.message);
    }
  }

  for (const type of ["active", "project"]) state.addEventListener(type, refreshMatches);
  return { refreshMatches, insertMatch: (index) => matches[index] && editor.insertText(matches[index].target) };
}
