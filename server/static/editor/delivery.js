// Sends submitted segments to /check, and the outbox to the projects: each in order, one request at a time.

import { callApi, getProjectPath, isTransientError } from "./api.js";
import { hideNotice, showNotice } from "./notices.js";

const MIN_RETRY_DELAY_MS = 250;
const MAX_RETRY_DELAY_MS = 5000;

/** Calls `processItem` with each result of `getNextItem` until there is none. After an error, it retries with exponential backoff. */
class SerialWorker {
  #getNextItem;
  #processItem;
  #currentRun = null;
  #retryTimer = 0;
  #retryDelayMs = MIN_RETRY_DELAY_MS;
  isStopped = false;

  constructor(getNextItem, processItem) {
    this.#getNextItem = getNextItem;
    this.#processItem = processItem;
  }

  /** Resolve when nothing is left, or an attempt has failed. */
  run() {
    return (this.#currentRun ??= this.#processAll());
  }

  async #processAll() {
    clearTimeout(this.#retryTimer);
    await null; // lets the caller finish its change of the state
    try {
      // No `await` may separate the last `#getNextItem` from the end of the run: `run` would miss a new item.
      for (let item; !this.isStopped && (item = this.#getNextItem()); ) {
        await this.#processItem(item);
        this.#retryDelayMs = MIN_RETRY_DELAY_MS;
      }
    } catch {
      this.#retryTimer = setTimeout(() => this.run(), this.#retryDelayMs);
      this.#retryDelayMs = Math.min(2 * this.#retryDelayMs, MAX_RETRY_DELAY_MS);
    }
    this.#currentRun = null;
  }
}

async function fetchProblems({ source, target, constraints }, languages, project) {
  try {
    return (await callApi("POST", "check", { ...languages, project: project || null, source, target, constraints })).problems;
  } catch (error) {
    if (isTransientError(error)) throw error;
    if (project && (error.code === "unknown_project" || error.code === "forbidden")) return fetchProblems({ source, target, constraints }, languages, "");
    return [{ severity: "warning", message: `The segment could not be checked: ${error.message}` }];
  }
}

/** `onStored` gets the project of each acknowledged write. */
export function startDelivery(state, onStored) {
  const reportDelay = (topic, error) => error.status > 401 && showNotice(topic, `Confirmed segments wait in this browser: ${error.message}`);

  async function checkSegment(segment) {
    const { submission } = segment;
    try {
      state.applyCheck(segment, submission, submission.isForced ? [] : await fetchProblems(segment, state.job.languages, submission.project));
    } catch (error) {
      reportDelay("check", error);
      throw error;
    }
    hideNotice("check");
  }

  async function sendWrite({ project, id, body }) {
    try {
      await callApi("PUT", `${getProjectPath(project)}/segments/${id}`, body);
    } catch (error) {
      if (isTransientError(error)) {
        reportDelay("outbox", error);
        throw error;
      }
      showNotice("refusal", `The project ${project} refused a segment: ${error.message}`);
      state.finishWrite(true);
      return;
    }
    hideNotice("outbox");
    state.finishWrite();
    onStored(project);
  }

  const checkWorker = new SerialWorker(() => state.nextSubmittedSegment, checkSegment);
  const workers = [checkWorker, new SerialWorker(() => state.outbox[0], sendWrite)];
  const runWorkers = () => workers.forEach((worker) => worker.run());
  state.addEventListener("status", runWorkers);
  addEventListener("online", runWorkers);
  runWorkers();
  return {
    finishChecks: () => checkWorker.run(),
    stop: () => workers.forEach((worker) => (worker.isStopped = true)),
  };
}
