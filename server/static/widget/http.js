// HTTP client for the server that served this module.

const SERVER_URL = new URL("../../", import.meta.url);

// crypto.randomUUID requires HTTPS or localhost.
export const generateId = () => crypto.getRandomValues(new Uint32Array(2)).reduce((id, value) => id + value.toString(36), "");
const clientId = generateId();

/** `status` is the HTTP status, or 0 without a response. `code` is the API's error code, `timeout` or `network`. */
export class ApiError extends Error {
  constructor(status, code, message) {
    super(message);
    Object.assign(this, { status, code });
  }
}

/** Return the response's body, as JSON or a `blob`, or throw an ApiError. `body` is an object or FormData. */
export async function sendRequest(method, path, { body, apiKey, timeoutMs, responseType = "json" }) {
  const headers = { "X-Wlac-Client": clientId };
  if (apiKey) headers.Authorization = `Bearer ${apiKey}`;
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const signal = AbortSignal.timeout(timeoutMs);
  let response;
  try {
    response = await fetch(new URL(path, SERVER_URL), { method, headers, body, signal });
    if (response.ok) return await response[responseType]();
  } catch {
    if (signal.aborted) throw new ApiError(0, "timeout", `The server did not respond within ${timeoutMs / 1000} s.`);
    throw new ApiError(0, "network", "The server cannot be reached.");
  }
  const error = (await response.json().catch(() => null))?.error;
  throw new ApiError(response.status, error?.code, error?.message ?? `The server responded with status ${response.status}.`);
}
