// The dialog that splits a segment at the caret.

import { getElement } from "./dom.js";

/** Return the function that opens the dialog. Its textarea is not `readonly`, which would hide the caret. */
export function setUpSplitDialog(state) {
  const [dialog, textarea, form] = ["split-dialog", "split-source", "split-form"].map(getElement);
  textarea.oninput = () => (textarea.value = state.activeSegment.source); // an input method ignores preventDefault
  textarea.onbeforeinput = (event) => event.preventDefault();
  textarea.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault(); // the focus returns to the segment before the key's default action
    form.requestSubmit();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    const offset = textarea.selectionStart;
    const isValid = state.canSplitSegment(state.activeIndex, offset);
    getElement("split-error").textContent = isValid ? "" : "Put the caret inside the text.";
    if (!isValid) return;
    dialog.close();
    state.splitSegment(state.activeIndex, offset);
  };
  return () => {
    textarea.value = state.activeSegment.source;
    getElement("split-error").textContent = "";
    dialog.showModal();
    textarea.setSelectionRange(0, 0);
  };
}
