// The table of a project's terms, and the form that adds or changes one.

import { callApi, getProjectPath } from "./api.js";
import { createButton, createElement, formatCount, getElement, withErrorOutput } from "./dom.js";

const MAX_LISTED_TERMS = 100;

/** Return the function that loads the selected project's terms. `onChange` runs after each edit. */
export function setUpGlossaryEditor(state, getLanguages, onChange) {
  const [form, searchInput, tableBody] = ["term-form", "term-search", "term-rows"].map(getElement);
  const withErrorMessage = (handler) => withErrorOutput(getElement("project-error"), "The glossary was not changed", handler);
  const { source: sourceInput, target: targetInput, forbidden: forbiddenCheckbox, save: saveButton, cancel: cancelButton } = form.elements;
  let terms = [];
  let editedTerm = null;

  function setEditedTerm(term) {
    editedTerm = term;
    [sourceInput.value, targetInput.value, forbiddenCheckbox.checked] = [term?.source ?? "", term?.target ?? "", term?.forbidden ?? false];
    saveButton.textContent = term ? "Save" : "Add";
    cancelButton.hidden = !term;
  }

  async function patchGlossary(addedTerms, removedTerm) {
    const remove = removedTerm ? [{ source: removedTerm.source, target: removedTerm.target }] : [];
    await callApi("PATCH", `${getProjectPath(state.project)}/glossary`, { ...(await getLanguages()), add: addedTerms, remove });
    await onChange();
    await loadTerms();
    sourceInput.focus();
  }

  function createRow(term) {
    const { source, target, forbidden } = term;
    const editTerm = () => {
      setEditedTerm(term);
      targetInput.focus();
    };
    const buttons = [
      createButton("Edit", editTerm, { ariaLabel: `Edit ${target}` }),
      createButton("Delete", withErrorMessage(() => patchGlossary([], term)), { ariaLabel: `Delete ${target}` }),
    ];
    const targetNode = forbidden ? createElement("span", { className: "forbidden" }, createElement("s", {}, target), " forbidden") : target;
    return createElement("tr", {}, ...[[source || "(any source)"], [targetNode], buttons].map((nodes) => createElement("td", {}, ...nodes)));
  }

  function renderTerms() {
    const query = searchInput.value.trim().toLowerCase();
    const matchingTerms = terms.filter(({ source, target }) => `${source}\n${target}`.toLowerCase().includes(query));
    tableBody.replaceChildren(...matchingTerms.slice(0, MAX_LISTED_TERMS).map(createRow));
    const unlistedCount = matchingTerms.length - MAX_LISTED_TERMS;
    getElement("term-overflow").textContent = unlistedCount > 0 ? `${formatCount(unlistedCount, "more term")}: search to find them.` : "";
  }

  async function loadTerms() {
    const { project, projectInfo } = state;
    const query = new URLSearchParams(await getLanguages());
    const glossary = projectInfo ? await callApi("GET", `${getProjectPath(project)}/glossary?${query}`) : { terms: [] };
    if (project !== state.project) return;
    ({ terms } = glossary);
    renderTerms();
  }

  searchInput.oninput = renderTerms;
  cancelButton.onclick = () => {
    setEditedTerm(null);
    sourceInput.focus();
  };
  state.addEventListener("project", () => {
    if (editedTerm) setEditedTerm(null);
    terms = []; // a row of the previous project would edit the selected one
    renderTerms();
  });
  form.onsubmit = withErrorMessage(async () => {
    const term = { source: sourceInput.value.trim(), target: targetInput.value.trim(), forbidden: forbiddenCheckbox.checked };
    await patchGlossary([term], editedTerm);
    setEditedTerm(null);
  });
  return loadTerms;
}
