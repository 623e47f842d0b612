// Pure functions on edits. An edit, `{ start, end, text }`, replaces a range of UTF-16 code units.

const WORD = String.raw`[\p{L}\p{N}][\p{L}\p{M}\p{N}]*(?:(?:[-‐‑]|(?<=\d)[.,](?=\d))[\p{L}\p{M}\p{N}]+)*`;
const NON_WORD = String.raw`<[^<>]*>|\{+[^{}]*\}+|&#?\w+;|[^\p{L}\p{N}]`;
const FIRST_WORD_PATTERN = new RegExp(`^(?:${NON_WORD})*(?:${WORD})?`, "u");
const BARE_WORD_PATTERN = new RegExp(String.raw`^\s*(${WORD})`, "u");

export const applyEdit = (original, { start, end, text }) => original.slice(0, start) + text + original.slice(end);

/** Convert a suggestion or phrase of /complete, which was requested at `caret`. */
export const buildEdit = ({ text, replace_before, replace_after }, caret) => ({
  start: caret - replace_before,
  end: caret + replace_after,
  text,
});

/** Return the start of `text` through its first word, with any spaces, punctuation and tags before that word. */
export const sliceFirstWord = (text) => FIRST_WORD_PATTERN.exec(text)[0];

/** Return the first word of `text` if only white space precedes it, or else undefined. */
export const findLeadingWord = (text) => BARE_WORD_PATTERN.exec(text)?.[1];

/** Return the text that was inserted at the caret between two `{ text, caret }` inputs, or "" for any other change. */
export function findInsertedText(previous, current) {
  if (previous?.caret == null || current.caret === null) return "";
  const text = current.text.slice(previous.caret, current.caret);
  return applyEdit(previous.text, { start: previous.caret, end: previous.caret, text }) === current.text ? text : "";
}
