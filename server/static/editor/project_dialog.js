// The project panel: selects or creates a project, sets its formality, and imports and exports its files.

import { FILE_TIMEOUT_MS, callApi, getProjectPath, uploadFile } from "./api.js";
import { formatCount, getElement, saveBlob, withErrorOutput } from "./dom.js";
import { setUpGlossaryEditor } from "./glossary_editor.js";
import { createImportReport } from "./import_report.js";

/** The server applies the same rule, but a slash or a name of dots would change the URL's path before it could. */
function validateProjectName(name) {
  if (/[/\\]/.test(name)) throw new Error("a name cannot contain a slash. Use a hyphen instead.");
  if (!/[^. ]/.test(name)) throw new Error("a name needs more than dots and spaces.");
}

/** `onChange` runs when the dialog closes, since the project's contents may have changed. */
export function setUpProjectDialog(state, { pendingModels, refreshProjectInfo, onChange }) {
  const [dialog, projectSelect, formalitySelect, report] = ["project-dialog", "project-select", "formality", "import-report"].map(getElement);
  const withErrorMessage = (prefix, handler) => withErrorOutput(getElement("project-error"), prefix, handler);

  /** The job's languages, or without a job the pair that is selected for a new one. */
  async function getLanguages() {
    const { source_lang, target_lang } = state.job?.languages ?? (await pendingModels)[getElement("pair").selectedIndex];
    return { source_lang, target_lang };
  }

  async function renderProject() {
    const { project } = state;
    const languages = await getLanguages();
    await refreshProjectInfo();
    if (project !== state.project) return;
    const pair = Object.values(languages).map((tag) => tag.split("-")[0]).join("-");
    const { segments = 0, terms = 0 } = state.projectInfo?.pairs.find((counts) => counts.pair === pair) ?? {};
    getElement("project-counts").textContent = project
      ? `${formatCount(segments, "segment")} and ${formatCount(terms, "term")} for ${pair.replace("-", " → ")}`
      : "Confirmed segments are not stored on the server.";
    getElement("project-contents").hidden = !project;
    formalitySelect.value = state.projectInfo?.formality ?? "";
    for (const button of dialog.querySelectorAll("[data-export]")) button.disabled = !(button.dataset.export === "tmx" ? segments : terms);
  }

  const loadTerms = setUpGlossaryEditor(state, getLanguages, renderProject);

  async function loadProject() {
    await renderProject();
    await loadTerms();
  }

  function renderProjectOptions(names) {
    const options = [...new Set([...names, state.project])].filter(Boolean).map((name) => new Option(name, name));
    projectSelect.replaceChildren(new Option("No project", ""), ...options);
    projectSelect.value = state.project;
  }

  async function selectProject(name) {
    state.selectProject(name);
    report.replaceChildren();
    renderProjectOptions(Array.from(projectSelect.options, ({ value }) => value));
    await loadProject();
  }

  getElement("project").onclick = withErrorMessage("The projects were not loaded", async () => {
    renderProjectOptions([]);
    dialog.showModal();
    const [{ projects }] = await Promise.all([callApi("GET", "projects"), loadProject()]);
    renderProjectOptions(projects.map(({ name }) => name));
  });
  dialog.onclose = onChange;
  projectSelect.onchange = withErrorMessage("The project was not loaded", () => selectProject(projectSelect.value));

  getElement("create-project").onsubmit = withErrorMessage("The project was not created", async ({ target: form }) => {
    const name = form.elements.name.value.trim();
    validateProjectName(name);
    await callApi("PUT", getProjectPath(name), {});
    form.reset();
    await selectProject(name);
  });

  formalitySelect.onchange = withErrorMessage("The formality was not set", async () => {
    try {
      await callApi("PUT", getProjectPath(state.project), { formality: formalitySelect.value || null });
    } finally {
      await renderProject();
    }
  });

  for (const kind of ["memory", "glossary"]) {
    const fileInput = getElement(`${kind}-file`);
    getElement(`import-${kind}`).onclick = () => fileInput.click();
    fileInput.onchange = withErrorMessage("The file was not imported", async () => {
      const [file] = fileInput.files;
      if (!file) return;
      report.replaceChildren(`Importing ${file.name}…`);
      try {
        report.replaceChildren(...createImportReport(await uploadFile(`${getProjectPath(state.project)}/${kind}`, file, file.name, await getLanguages())));
      } catch (error) {
        report.replaceChildren();
        throw error;
      } finally {
        fileInput.value = "";
      }
      await loadProject();
    });
  }

  for (const button of dialog.querySelectorAll("[data-export]")) {
    const format = button.dataset.export;
    button.onclick = withErrorMessage("The export failed", async () => {
      const { project } = state;
      const query = new URLSearchParams({ ...(await getLanguages()), ...(format === "tmx" ? {} : { format }) });
      const path = `${getProjectPath(project)}/${format === "tmx" ? "memory" : "glossary"}?${query}`;
      saveBlob(await callApi("GET", path, undefined, { responseType: "blob", timeoutMs: FILE_TIMEOUT_MS }), `${project}.${format}`);
    });
  }
}
