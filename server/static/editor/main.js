// Starts the editor: loads the stored job into the state, and connects the views to it.

import { setUpCommands } from "./commands.js";
import { setUpConcordance } from "./concordance.js";
import { startDelivery } from "./delivery.js";
import { getElement } from "./dom.js";
import { setUpDownload } from "./download.js";
import { setUpFilter } from "./filter.js";
import { setUpJobDialog } from "./job_dialog.js";
import { setUpMatches } from "./matches.js";
import { migrateJob } from "./migration.js";
import { waitForModels } from "./models.js";
import { hideNotice, showNotice } from "./notices.js";
import { setUpProjectDialog } from "./project_dialog.js";
import { loadProjectName, setUpProjectSelection } from "./project_selection.js";
import { SegmentEditor } from "./segment_editor.js";
import { SegmentList } from "./segment_list.js";
import { EditorState } from "./state.js";
import { setUpStatusBar } from "./status_bar.js";
import { JobStorage } from "./storage.js";

const reloadAction = { label: "Reload", run: () => location.reload() };
const storage = new JobStorage((error) => {
  if (!error) return hideNotice("storage");
  const action = { label: "Download", run: () => getElement("download").click() };
  showNotice("storage", `This browser cannot store your work (${error.name}). Download it, and free some disk space.`, action);
});

// Two tabs would overwrite each other's records, so a new tab takes over. An older one can still download.
const tabChannel = new BroadcastChannel("wlac");
const isReplaced = new Promise((resolve) => (tabChannel.onmessage = resolve));
tabChannel.postMessage("opened");
isReplaced.then(() => {
  storage.close();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  for (const id of ["workspace", "status-bar", "project", "new"]) getElement(id).inert = true;
  showNotice("tab", "The editor is open in another tab. Reload this one to go on here.", reloadAction);
});

const project = loadProjectName();
const { job, file, segments, outbox } = await storage.loadRecords().catch((error) => {
  showNotice("storage", `This browser's storage cannot be read: ${error.message}`, reloadAction);
  throw error;
});
if (job) migrateJob(job, segments, project, storage);
const state = new EditorState((...record) => storage.writeRecord(...record), project, outbox);
const pendingModels = waitForModels();

const list = new SegmentList(state);
const editor = new SegmentEditor(state, list);
const refreshProjectInfo = setUpProjectSelection(state);
const delivery = startDelivery(state, (name) => name === state.project && !state.projectInfo && refreshProjectInfo());
const { refreshMatches, insertMatch } = setUpMatches(state, editor);
setUpFilter(state, list, editor);
setUpCommands(state, editor, { insertMatch, ...setUpConcordance(state, editor) });
setUpStatusBar(state);
setUpDownload(state, delivery);
setUpProjectDialog(state, {
  pendingModels,
  refreshProjectInfo,
  onChange() {
    refreshMatches();
    editor.refreshSuggestions();
  },
});
if (job) state.openJob(job, file, segments);
setUpJobDialog(state, storage, pendingModels);

isReplaced.then(delivery.stop);
pendingModels.then(() => {
  editor.refreshSuggestions();
  refreshProjectInfo();
});
for (const button of document.querySelectorAll("dialog .close")) button.onclick = () => button.closest("dialog").close();
getElement("reference-toggle").onclick = ({ currentTarget: button }) => {
  button.ariaExpanded = String(button.ariaExpanded !== "true");
  editor.revealSegment();
};
addEventListener("resize", () => document.activeElement === editor.row?.textarea && editor.revealSegment()); // an on-screen keyboard
addEventListener("pagehide", () => storage.writeJournal());
addEventListener("beforeunload", (event) => storage.isAtRisk && state.job?.unsaved && event.preventDefault());
