// The commands on the active segment, with their buttons and keys.

import { getElement } from "./dom.js";
import { setUpSplitDialog } from "./split_dialog.js";

/** Return a name such as `Ctrl+Shift+S`. ⌘ counts as Ctrl, and digits and non-Latin letters are named by their position. */
function describeKey({ key, code, ctrlKey, metaKey, altKey, shiftKey }) {
  const name = code.startsWith("Digit") || (code.startsWith("Key") && key > "~") ? code.at(-1) : key.length === 1 ? key.toUpperCase() : key;
  return [(ctrlKey || metaKey) && "Ctrl", altKey && "Alt", shiftKey && "Shift", name].filter(Boolean).join("+");
}

export function setUpCommands(state, editor, { insertMatch, searchSelection }) {
  const openSplitDialog = setUpSplitDialog(state);
  const buttonCommands = {
    "copy-source": () => editor.insertText(state.activeSegment.source),
    join: () => editor.row && state.joinSegments(state.activeIndex),
    split: () => editor.row && !state.file && openSplitDialog(),
    "next-problem": () => editor.focusNextSegment((index) => state.getStatus(state.segments[index]) === "problem"),
    help: () => getElement("help-dialog").showModal(),
  };
  for (const [id, command] of Object.entries(buttonCommands)) getElement(id).onclick = command;
  state.addEventListener("active", () => {
    getElement("join").hidden = getElement("split").hidden = Boolean(state.file);
    getElement("join").disabled = !state.canJoinSegments(state.activeIndex);
  });

  const segmentKeys = {
    Enter: () => editor.confirmSegment(),
    "Ctrl+Enter": () => editor.confirmSegment(),
    "Ctrl+Shift+Enter": () => editor.confirmSegment(true),
    "Ctrl+Shift+S": buttonCommands["copy-source"],
    "Ctrl+J": buttonCommands.join,
    "Ctrl+D": buttonCommands.split,
    ...Object.fromEntries([1, 2, 3, 4, 5].map((number) => [`Ctrl+${number}`, () => insertMatch(number - 1)])),
  };
  const pageKeys = {
    "Alt+ArrowDown": () => editor.moveFocus(1),
    "Alt+ArrowUp": () => editor.moveFocus(-1),
    "Ctrl+K": searchSelection,
    "Ctrl+F": () => getElement("search").select(), // the browser's search would miss the rows that are not rendered
    "Ctrl+S": () => getElement("download").click(),
    F8: buttonCommands["next-problem"],
    F1: buttonCommands.help,
  };
  document.addEventListener("keydown", (event) => {
    const isComposing = event.isComposing || event.keyCode === 229;
    if (!event.key || isComposing || !state.job || getElement("workspace").inert || event.target.closest("dialog")) return;
    const isInSegment = event.target === editor.row?.textarea;
    const name = describeKey(event);
    const returnToSegment = name === "Escape" && !isInSegment ? () => editor.row?.textarea.focus() : undefined;
    const command = (isInSegment ? segmentKeys[name] : undefined) ?? pageKeys[name] ?? returnToSegment;
    if (!command) return;
    event.preventDefault();
    command();
  });
}
