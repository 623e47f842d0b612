// The editor's requests: adds the API key, and reports whether the server is reachable.

import { sendRequest } from "../widget/http.js";
import { getApiKey, requestApiKey } from "./api_key.js";
import { hideNotice, showNotice } from "./notices.js";

const TIMEOUT_MS = 20_000; // above the server's timeout for its project store
export const FILE_TIMEOUT_MS = 30 * 60_000;

/** Whether the same request may succeed later. */
export const isTransientError = ({ status }) => [0, 401, 408, 409, 429].includes(status) || status >= 500;
export const getProjectPath = (name) => `projects/${encodeURIComponent(name)}`;

export const reportConnectionError = (error) => showNotice("connection", `${error.message} Your work is kept in this browser.`);

/** Return the response's body, or throw an ApiError. On 401, ask for an API key and retry. */
export async function callApi(method, path, body, options = {}) {
  for (;;) {
    const apiKey = getApiKey();
    try {
      const result = await sendRequest(method, path, { body, apiKey, timeoutMs: TIMEOUT_MS, ...options });
      hideNotice("connection");
      return result;
    } catch (error) {
      if (error.status === 0) reportConnectionError(error);
      if (error.status !== 401 || !(await requestApiKey(apiKey))) throw error;
    }
  }
}

export function uploadFile(path, file, fileName, fields = {}, options = {}) {
  const body = new FormData();
  for (const field of Object.entries(fields)) body.append(...field);
  body.append("file", file, fileName);
  return callApi("POST", path, body, { timeoutMs: FILE_TIMEOUT_MS, ...options });
}

export const parseFile = (file, fileName) => uploadFile("documents/segments", file, fileName);
