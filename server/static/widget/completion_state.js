// The state of one textarea's completion, without DOM or network access.
// Every choice belongs to `input`: a change of the text or caret discards it, or rebases it if it still matches.

import { applyEdit, buildEdit, findInsertedText, findLeadingWord, sliceFirstWord } from "./edits.js";

const MIN_CONFIDENCE = {
  nextWord: 0.3, // of the top word, to list words for an empty typed prefix
  typedWord: 0.1, // the same with a typed prefix
  listItem: 0.02,
  continuation: 0.15, // of its first word
};
const MAX_REJECTED_WORDS = 50;
const MAX_REJECTED_WORD_LENGTH = 200;
/** A word that was displayed for less time is not rejected: a touch typist types past words without reading them. */
export const MIN_READING_MS = 300;

export class CompletionState {
  /** `{ text, caret }`. `caret` is null while a range is selected. */
  input = null;
  /** Identifies `input`. A response with another number is stale. */
  sequenceNumber = 0;
  /** `{ edit, label, confidence, origin, sourceSpan }` of the phrase, and then of each alternative word. */
  choices = [];
  selectedIndex = 0;
  /** Whether the user has moved the selection in the list. */
  isNavigated = false;
  /** Whether `input` is the result of an accept. */
  isAccepted = false;
  rejectedWords = [];
  /** The whole translation that /continue last predicted. */
  #continuation = "";
  /** `{ word, hasLeadingSpace, timeMs }` of the first choice, since it was displayed. */
  #displayedWord = null;

  hasInput({ text, caret }) {
    return this.input?.text === text && this.input.caret === caret;
  }

  get isCaretAtEnd() {
    return this.input !== null && this.input.caret === this.input.text.length;
  }

  /** Discard the choices, and every response in flight. */
  clearChoices() {
    this.sequenceNumber++;
    this.#setChoices([]);
    this.#continuation = "";
    this.#displayedWord = null;
  }

  reset() {
    this.clearChoices();
    Object.assign(this, { input: null, isAccepted: false, rejectedWords: [] });
  }

  setInput(input, timeMs, isAccepted = false) {
    const insertedText = findInsertedText(this.input, input);
    const { phrase } = this.getGhostText();
    const { confidence, origin } = this.choices[this.selectedIndex] ?? {};
    const continuation = this.#continuation;
    const typedCharacter = !isAccepted && [...insertedText].length === 1 ? insertedText : "";
    this.rejectedWords = this.#computeRejectedWords(typedCharacter, timeMs);
    this.clearChoices();
    Object.assign(this, { input, isAccepted });
    if (!this.isCaretAtEnd) return;
    if (continuation.startsWith(input.text)) this.#continuation = continuation;
    if (insertedText && phrase.startsWith(insertedText) && phrase !== insertedText) {
      const text = phrase.slice(insertedText.length);
      this.#setChoices([{ edit: { start: input.caret, end: input.caret, text }, label: text, confidence, origin }]);
    }
  }

  #computeRejectedWords(typedCharacter, timeMs) {
    const displayed = this.#displayedWord;
    const readWords = displayed && timeMs - displayed.timeMs >= MIN_READING_MS ? [displayed.word] : [];
    if (/[\p{L}\p{M}\p{N}-]/u.test(typedCharacter)) return [...new Set([...this.rejectedWords, ...readWords])].slice(-MAX_REJECTED_WORDS);
    return /\s/.test(typedCharacter) && displayed?.hasLeadingSpace ? readWords : [];
  }

  #setChoices(choices) {
    Object.assign(this, { choices, selectedIndex: 0, isNavigated: false });
  }

  buildCompletionRequest() {
    const { text, caret } = this.input;
    return {
      left: text.slice(0, caret),
      right: text.slice(caret),
      rejected: this.rejectedWords,
      word_ended: this.isAccepted,
      phrase: true,
      spans: true,
      seq: this.sequenceNumber,
    };
  }

  /** Return whether `request` is current. If so, its response has replaced the choices. */
  applyCompletion(request, { suggestions, phrase, typed }, timeMs) {
    if (request.seq !== this.sequenceNumber) return false;
    const topTerm = suggestions.find(({ origin }) => origin === "glossary");
    const words = suggestions.filter((suggestion) => suggestion.confidence >= MIN_CONFIDENCE.listItem || suggestion === topTerm);
    const isConfident = words[0]?.confidence >= (typed ? MIN_CONFIDENCE.typedWord : MIN_CONFIDENCE.nextWord);
    const candidates = isConfident ? words : [];
    if (phrase) {
      const firstWord = suggestions.find(({ text }) => text.trim() === findLeadingWord(phrase.text));
      candidates.unshift({ origin: firstWord?.origin, source_span: firstWord?.source_span, ...phrase });
    }
    const results = new Set([this.input.text.trimEnd()]); // omits duplicates, and edits that change nothing
    const choices = [];
    for (const candidate of candidates) {
      const edit = buildEdit(candidate, this.input.caret);
      const result = applyEdit(this.input.text, edit).trimEnd();
      if (results.has(result)) continue;
      results.add(result);
      choices.push({ edit, label: edit.text.trim(), confidence: candidate.confidence, origin: candidate.origin, sourceSpan: candidate.source_span });
    }
    this.#setChoices(choices);
    const topText = choices[0]?.edit.text ?? "";
    const word = findLeadingWord(topText);
    this.#displayedWord = word?.length <= MAX_REJECTED_WORD_LENGTH ? { word, hasLeadingSpace: /^\s/.test(topText), timeMs } : null;
    return true;
  }

  /** Return the request for the text after the selected choice, or null if that text is known or cannot be displayed. */
  buildContinuationRequest() {
    const { phrase, rest } = this.getGhostText();
    if (!this.isCaretAtEnd || rest || (this.choices.length && !phrase)) return null;
    const left = this.input.text + phrase;
    return left && left === this.#continuation ? null : { left, word_ended: Boolean(phrase) || this.isAccepted, seq: this.sequenceNumber };
  }

  applyContinuation(request, { text, words }) {
    if (request.seq !== this.sequenceNumber) return;
    this.#continuation = request.left + (words[0]?.confidence >= MIN_CONFIDENCE.continuation ? text : "");
  }

  /** Return what the selected choice appends to the text, as `phrase`, and the `rest` of the translation after it. */
  getGhostText() {
    const choice = this.choices[this.selectedIndex];
    const result = this.isCaretAtEnd && (choice ? applyEdit(this.input.text, choice.edit) : this.input.text);
    if (result === false || !result.startsWith(this.input.text)) return { phrase: "", rest: "" };
    const rest = this.#continuation.startsWith(result) ? this.#continuation.slice(result.length) : "";
    return { phrase: result.slice(this.input.text.length), rest };
  }

  /** The list is omitted if the ghost text shows every choice: the phrase, and perhaps its first word. */
  get isListVisible() {
    const { phrase } = this.getGhostText();
    const isInGhostText = ({ edit }, index) => index === 0 || applyEdit(this.input.text, edit) === this.input.text + sliceFirstWord(phrase);
    return this.isNavigated || (this.choices.length > 0 && !(phrase && this.choices.every(isInGhostText)));
  }

  moveSelection(step) {
    this.selectedIndex = (this.selectedIndex + step + this.choices.length) % this.choices.length;
    this.isNavigated = true;
  }

  /** Return the edit that accepts the `phrase`, the next `word` or the `rest`, or null if nothing is displayed. */
  getAcceptedEdit(extent) {
    const { phrase, rest } = this.getGhostText();
    const choiceEdit = this.choices[this.selectedIndex]?.edit;
    if (!phrase && !rest) {
      if (!choiceEdit || extent === "rest") return null;
      if (extent === "phrase") return choiceEdit;
      return this.isCaretAtEnd ? { ...choiceEdit, text: sliceFirstWord(choiceEdit.text) } : null;
    }
    const texts = { word: sliceFirstWord(phrase.trim() ? phrase : phrase + rest), phrase: phrase || sliceFirstWord(rest), rest: phrase + rest };
    return { start: this.input.caret, end: this.input.caret, text: texts[extent] };
  }
}
