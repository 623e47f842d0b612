// Searches the project's memory for a word or phrase.

import { callApi } from "./api.js";
import { createElement, getElement, markText, withErrorOutput } from "./dom.js";

export function setUpConcordance(state, editor) {
  const [form, queryInput, resultList, statusOutput] = ["concordance", "concordance-query", "concordance-results", "concordance-status"].map(getElement);
  let requestNumber = 0;

  const createParagraph = (text, spans, lang) =>
    createElement("p", { lang, dir: "auto" }, ...markText(text, spans.map((span) => ({ span, tagName: "mark" }))));

  function clearResults() {
    resultList.replaceChildren();
    statusOutput.textContent = "";
    return ++requestNumber;
  }

  form.onsubmit = withErrorOutput(statusOutput, "The search failed", async () => {
    const currentNumber = clearResults();
    const query = queryInput.value.trim();
    if (!query) return;
    const { matches, has_more } = state.projectInfo ? await callApi("POST", "concordance", { ...state.requestScope, query }) : { matches: [] };
    if (currentNumber !== requestNumber) return;
    const { source_lang, target_lang } = state.job.languages;
    for (const { source, target, source_spans, target_spans } of matches) {
      resultList.append(createElement("li", {}, createParagraph(source, source_spans, source_lang), createParagraph(target, target_spans, target_lang)));
    }
    statusOutput.textContent = matches.length ? `${has_more ? "The first " : ""}${matches.length} found.` : "Not in the project's memory.";
  });
  state.addEventListener("project", clearResults);

  /** Search for the text that is selected in the page or the active textarea. */
  function searchSelection() {
    const { value = "", selectionStart, selectionEnd } = editor.row?.textarea ?? {};
    const selection = (String(getSelection()) || value.slice(selectionStart, selectionEnd)).trim();
    getElement("reference-toggle").ariaExpanded = "true";
    if (selection) queryInput.value = selection.slice(0, queryInput.maxLength);
    queryInput.select();
    queryInput.focus();
    if (selection) form.requestSubmit();
  }

  return { searchSelection };
}
