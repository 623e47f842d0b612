// Downloads the translation: the opened file with its changes, or the pasted text.

import { uploadFile } from "./api.js";
import { getElement, saveBlob } from "./dom.js";
import { migrateSegmentIndices } from "./migration.js";
import { hideNotice, showNotice } from "./notices.js";

/** Return the `blob` to download, and the `omittedIndices` of changes that it lacks. */
async function buildTranslatedFile({ job, file, segments: storedSegments }) {
  // In plain text, an untranslated segment keeps its source.
  if (!file) return { blob: new Blob(storedSegments.map(({ before, target, source }) => before + (target || source))), omittedIndices: [] };
  const { segments, omittedIndices } = await migrateSegmentIndices(file, job.name, storedSegments);
  const changes = segments.flatMap(({ target, confirmed, changed }, index) => (changed ? [[index, { target, confirmed }]] : []));
  const fields = { translations: JSON.stringify(Object.fromEntries(changes)), target_lang: job.languages.target_lang };
  return { blob: await uploadFile("documents/translated", file, job.name, fields, { responseType: "blob" }), omittedIndices };
}

export function setUpDownload(state, delivery) {
  const button = getElement("download");
  state.addEventListener("job", () => (button.disabled = false));
  button.onclick = async () => {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    hideNotice("download");
    try {
      if (state.file) await delivery.finishChecks(); // the file records which segments are confirmed
      const { job, revision } = state;
      const { blob, omittedIndices } = await buildTranslatedFile(state);
      saveBlob(blob, job.name);
      if (omittedIndices.length) {
        const numbers = omittedIndices.map((index) => index + 1).join(", ");
        showNotice("download", `Not written, because the file locks them or has no matching source: segments ${numbers}. Their text remains here.`);
      } else if (revision === state.revision) state.markDownloaded();
      else showNotice("download", "The file lacks the changes that you made during the download. Download it again.");
    } catch (error) {
      showNotice("download", `The file was not written: ${error.message}`);
    }
    button.ariaBusy = null;
  };
}
