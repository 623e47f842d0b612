// Remembers the selected project, and tracks whether it exists on the server.

import { generateId } from "../widget/http.js";
import { callApi, getProjectPath } from "./api.js";
import { getElement } from "./dom.js";
import { hideNotice, showNotice } from "./notices.js";

const MIN_LOOKUP_INTERVAL_MS = 3000;

/** The default name is random, so that the users of one server share no text unless they choose to. */
export const loadProjectName = () => localStorage.getItem("project") ?? `mine-${generateId()}`;

/** Return the function that reads the selected project from the server. */
export function setUpProjectSelection(state) {
  let lastLookupTime = -Infinity;
  let savedProjectName = null;

  async function refreshProjectInfo() {
    const { project } = state;
    if (!project) return;
    lastLookupTime = performance.now();
    try {
      const projectInfo = await callApi("GET", getProjectPath(project));
      if (project === state.project) state.setProjectInfo(projectInfo);
    } catch (error) {
      if (project !== state.project) return;
      if (error.status === 404) state.setProjectInfo(null);
      else if (error.status === 403 || error.status === 422) {
        showNotice("project", `The project ${project} cannot be used: ${error.message}`, { label: "Choose a project", run: () => getElement("project").click() });
      }
    }
  }

  /** Writes only a new selection: a tab that another has replaced must not overwrite that tab's. */
  function saveProjectName() {
    if (state.project === savedProjectName) return;
    savedProjectName = state.project;
    hideNotice("project");
    getElement("project-name").textContent = state.project || "none";
    try {
      localStorage.setItem("project", state.project);
    } catch {
      showNotice("project", "This browser's storage is full, so it cannot remember the project.");
    }
  }

  // A missing project may be created at any time, by another tab or program.
  const lookUpMissingProject = () => state.projectInfo || refreshProjectInfo();
  addEventListener("focus", lookUpMissingProject);
  state.addEventListener("active", lookUpMissingProject);
  state.addEventListener("segment", () => performance.now() - lastLookupTime > MIN_LOOKUP_INTERVAL_MS && lookUpMissingProject());
  state.addEventListener("project", saveProjectName);
  saveProjectName();
  return refreshProjectInfo;
}
