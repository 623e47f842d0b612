// The API key, which lasts as long as the tab, and the dialog that asks for it.

import { getElement } from "./dom.js";
import { hideNotice, showNotice } from "./notices.js";

const STORAGE_KEY = "wlac-api-key";
const dialog = getElement("login");
let pendingPrompt = null; // shared by concurrent requests, so that the dialog opens once
let isDeclined = false;

export const getApiKey = () => sessionStorage.getItem(STORAGE_KEY);

/** Call after the server has refused `refusedKey`, which may be null. Return whether there is a key to retry with. */
export async function requestApiKey(refusedKey) {
  if (refusedKey !== getApiKey()) return true;
  return !isDeclined && (pendingPrompt ??= promptForApiKey());
}

async function promptForApiKey() {
  getElement("login-error").textContent = getApiKey() ? "The server refused that API key." : "";
  getElement("key").value = dialog.returnValue = "";
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  pendingPrompt = null;
  isDeclined = dialog.returnValue !== "submit";
  if (isDeclined) {
    const reopenDialog = () => (pendingPrompt ??= promptForApiKey());
    showNotice("api-key", "This server needs an API key.", { label: "Enter a key", run: reopenDialog });
  } else {
    sessionStorage.setItem(STORAGE_KEY, getElement("key").value.trim());
    hideNotice("api-key");
  }
  return !isDeclined;
}
