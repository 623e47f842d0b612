// The dialog that starts a job from pasted text or a file. A job keeps its languages, so the pair is chosen only here.

import { generateId } from "../widget/http.js";
import { FILE_TIMEOUT_MS, callApi, parseFile } from "./api.js";
import { getElement, withErrorOutput } from "./dom.js";
import { resolveLanguages } from "./models.js";

export function setUpJobDialog(state, storage, pendingModels) {
  const [dialog, pairSelect, fileInput, textInput, progress, errorOutput] = ["job-dialog", "pair", "file", "text", "job-progress", "job-error"].map(getElement);

  /** List the selected model first. */
  async function listModels() {
    const models = await pendingModels;
    return [models[pairSelect.selectedIndex], ...models];
  }

  async function startJob(name, file, languages, segments) {
    const hasUncheckedSegments = Boolean(state.nextSubmittedSegment);
    const loss = hasUncheckedSegments ? "Some confirmed segments have not reached the project." : "Its latest changes have not been downloaded.";
    if ((state.job?.unsaved || hasUncheckedSegments) && !confirm(`Replace ${state.job.name}? ${loss}`)) return;
    const job = { format: 2, id: generateId(), name, languages, keys: 0, characters: 0, unsaved: false };
    await storage.replaceJob(job, file, segments);
    dialog.close();
    textInput.value = "";
    state.openJob(job, file, segments);
  }

  /** Wrap `openJob` so that it shows its progress and errors, and never runs twice at once. */
  const withProgress = (errorPrefix, openJob) =>
    withErrorOutput(errorOutput, errorPrefix, async () => {
      if (!progress.hidden) return;
      progress.hidden = false;
      try {
        await openJob();
      } finally {
        progress.hidden = true;
        fileInput.value = "";
      }
    });

  pendingModels.then((models) => pairSelect.replaceChildren(...models.map((model) => new Option(`${model.source_lang} → ${model.target_lang}`))));
  getElement("new").onclick = () => {
    if (!dialog.open) dialog.showModal();
    textInput.focus();
  };
  getElement("open").onclick = () => fileInput.click();

  getElement("paste").onsubmit = withProgress("The text was not opened", async () => {
    const languages = resolveLanguages(await listModels(), {});
    const body = { text: textInput.value.toWellFormed(), source_lang: languages.source_lang };
    const { segments } = await callApi("POST", "sentences", body, { timeoutMs: FILE_TIMEOUT_MS });
    if (!segments.length) throw new Error("it is blank");
    await startJob("translation.txt", null, languages, segments.map((segment) => ({ ...segment, target: "", confirmed: false })));
  });

  fileInput.onchange = withProgress("The file was not opened", async () => {
    const [selectedFile] = fileInput.files;
    if (!selectedFile) return;
    const file = new Blob([await selectedFile.arrayBuffer()]); // a copy: the file on disk may change
    const contents = await parseFile(file, selectedFile.name);
    await startJob(selectedFile.name, file, resolveLanguages(await listModels(), contents), contents.segments);
  });

  if (!state.job) dialog.show(); // as the page's content, so that the header stays usable
}
