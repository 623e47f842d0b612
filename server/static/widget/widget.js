// Connects a textarea's events to a CompletionState, the server and the view.

import { CompletionState } from "./completion_state.js";
import { generateId, sendRequest } from "./http.js";
import { CompletionView } from "./view.js";

const TIMEOUT_MS_BY_PATH = { complete: 4000, continue: 20_000 };
const CONTINUATION_DELAY_MS = 600;
const MAX_UNDO_RECORDS = 100;
const REQUEST_OPTIONS = ["source", "source_lang", "target_lang", "project", "formality", "terms", "matches"];

export class CompletionWidget {
  #textarea;
  #options;
  #view;
  #state = new CompletionState();
  #clientId = generateId();
  #listeners = new AbortController();
  #continuationTimer = 0;
  #lastResponseTime = 0;
  /** The input before each replacement. The browser's undo selects the restored range instead of restoring the caret. */
  #undoRecords = [];
  #isComposing = false;
  #isReplacing = false;
  /** Whether Tab stays in the textarea although nothing is displayed: the user is typing, or a response is due. */
  #capturesTab = false;
  #isEdited = false;
  /** The text after an accepted phrase appended a final space, until the text changes or the user types that space. */
  #textWithAutomaticSpace = null;

  constructor(textarea, options) {
    this.#textarea = textarea;
    this.#options = { ...options };
    this.#view = new CompletionView(textarea, (index) => {
      this.#state.selectedIndex = index;
      this.#acceptChoice("phrase");
    });
    const { signal } = this.#listeners;
    const handlers = {
      beforeinput: (event) => this.#handleBeforeInput(event),
      input: (event) => this.#handleInput(event),
      keydown: (event) => this.#handleKeyDown(event),
      selectionchange: () => this.#readInput(),
      focus: () => queueMicrotask(() => this.#readInput()), // after the page has set the caret
      blur: () => this.#reset(),
      compositionstart: () => this.#setComposing(true),
      compositionend: () => this.#setComposing(false),
    };
    for (const [type, handler] of Object.entries(handlers)) textarea.addEventListener(type, handler, { signal });
    for (const type of ["scroll", "resize"]) addEventListener(type, () => this.#view.updatePosition(), { signal, capture: true, passive: true });
    handlers.focus();
  }

  /** Change options. Call it also after assigning the textarea's `value`. */
  update(options = {}) {
    Object.assign(this.#options, options);
    this.#state.reset();
    this.#render();
    this.#readInput();
  }

  detach() {
    this.#reset();
    this.#listeners.abort();
    this.#view.remove();
  }

  /** Replace a range of the text, as one step of the browser's undo history. */
  replaceRange(start, end, text) {
    this.#applyEdit({ start, end, text });
    this.#readInput();
  }

  /** Remove the space that the last accepted phrase appended. Call it before submitting the text. */
  removeAutomaticSpace() {
    const { length } = this.#textarea.value;
    if (this.#hasAutomaticSpace) this.replaceRange(length - 1, length, "");
  }

  /** Compares the text, since `#readInput` ignores changes during a composition or without the focus. */
  get #hasAutomaticSpace() {
    return this.#textarea.value === this.#textWithAutomaticSpace;
  }

  get #isFocused() {
    return this.#textarea.getRootNode().activeElement === this.#textarea;
  }

  #applyEdit({ start, end, text }) {
    this.#textarea.focus();
    // execCommand edits whichever element has the focus.
    if (!this.#isFocused) throw new Error("wlac: the textarea cannot be edited while it is hidden or disabled");
    this.#isReplacing = true;
    this.#selectForReplacement(start, end);
    // execCommand is the only API that adds to the undo history.
    if (text || start < end) document.execCommand(text ? "insertText" : "delete", false, text);
    this.#isReplacing = false;
  }

  #selectForReplacement(start, end) {
    const { value: text, selectionEnd: caret } = this.#textarea;
    this.#undoRecords = [...this.#undoRecords.slice(1 - MAX_UNDO_RECORDS), { text, caret }];
    this.#textarea.setSelectionRange(start, end);
  }

  #reset() {
    this.#state.reset();
    this.#isEdited = this.#capturesTab = this.#isComposing = false;
    this.#render();
  }

  #setComposing(isComposing) {
    this.#isComposing = isComposing;
    this.#state.reset();
    this.#render();
    this.#readInput({ isRequested: true });
  }

  /** Bring the state up to date with the textarea. Every handler calls this before it uses a choice. */
  #readInput({ isAccepted = false, isRequested = false } = {}) {
    const { value: text, selectionStart, selectionEnd, readOnly } = this.#textarea;
    const input = { text, caret: selectionStart === selectionEnd ? selectionStart : null };
    if (!this.#isFocused || this.#isComposing || this.#isReplacing || this.#listeners.signal.aborted) return;
    if (this.#state.hasInput(input) && !isRequested && !isAccepted) return;
    const isTextChanged = this.#state.input !== null && this.#state.input.text !== text;
    this.#state.setInput(input, performance.now(), isAccepted);
    const isSpaceAppended = isAccepted && this.#state.isCaretAtEnd && text.endsWith(" ") && !/\s$/.test(this.#options.source);
    this.#textWithAutomaticSpace = isSpaceAppended || this.#hasAutomaticSpace ? text : null;
    // Moving the caret inside the text opens no list, which would take the arrow keys.
    const isExpected = isRequested || isTextChanged || (this.#state.isCaretAtEnd && (this.#isEdited || !this.#options.waitForEdit));
    const sendsRequest = isExpected && input.caret !== null && !readOnly;
    this.#capturesTab = sendsRequest || this.#isEdited;
    this.#render();
    if (sendsRequest) this.#requestCompletion();
  }

  async #requestCompletion() {
    const request = this.#state.buildCompletionRequest();
    const startTime = performance.now();
    try {
      const response = await this.#postRequest("complete", request);
      this.#lastResponseTime = performance.now();
      this.#dispatchEvent("response", { latencyMs: this.#lastResponseTime - startTime });
      if (!this.#state.applyCompletion(request, response, performance.now())) return;
      this.#render();
      this.#continuationTimer = setTimeout(() => this.#requestContinuation(), CONTINUATION_DELAY_MS);
    } catch (error) {
      // While the user types, every request is stale by the time that it times out.
      const isServerHung = error.code === "timeout" && this.#lastResponseTime < startTime;
      const isCurrent = request.seq === this.#state.sequenceNumber;
      if (isServerHung || (isCurrent && error.code !== "overtaken")) this.#dispatchEvent("error", { error });
    }
    if (request.seq === this.#state.sequenceNumber) this.#capturesTab &&= this.#isEdited;
  }

  async #requestContinuation() {
    const request = this.#state.buildContinuationRequest();
    if (!request || this.#options.continuation === false) return;
    // Errors are ignored: /continue is optional, and refuses long sources and `masked` models.
    const response = await this.#postRequest("continue", request).catch(() => null);
    if (!response || request.seq !== this.#state.sequenceNumber) return;
    this.#state.applyContinuation(request, response);
    this.#render();
  }

  #postRequest(path, fields) {
    const options = Object.fromEntries(REQUEST_OPTIONS.map((name) => [name, this.#options[name]]));
    const body = { ...options, ...fields, client: this.#clientId };
    return sendRequest("POST", path, { body, apiKey: this.#options.apiKey, timeoutMs: TIMEOUT_MS_BY_PATH[path] });
  }

  #render() {
    clearTimeout(this.#continuationTimer);
    const { phrase, rest } = this.#state.getGhostText();
    // First, so that the page can grow the textarea before the view measures it.
    this.#dispatchEvent("render", { ghostText: phrase + rest, sourceSpan: this.#state.choices[this.#state.selectedIndex]?.sourceSpan ?? null });
    this.#view.render(this.#state);
  }

  #dispatchEvent(name, detail) {
    this.#textarea.dispatchEvent(new CustomEvent(`wlac:${name}`, { detail, bubbles: true }));
  }

  /** As on a phone's keyboard, a typed space confirms an automatic space, and closing punctuation replaces it. */
  #handleBeforeInput(event) {
    if (this.#isReplacing || event.inputType !== "insertText") return;
    this.#readInput();
    if (!this.#hasAutomaticSpace || !this.#state.isCaretAtEnd) return;
    this.#textWithAutomaticSpace = null;
    const { length } = this.#textarea.value;
    const punctuation = /^fr\b/i.test(this.#options.target_lang ?? "") ? /^[.,)]$/ : /^[.,;:!?)]$/;
    if (event.data === " ") event.preventDefault();
    else if (punctuation.test(event.data)) this.#selectForReplacement(length - 1, length);
  }

  #handleInput({ inputType }) {
    this.#isEdited = true;
    const { value, selectionStart, selectionEnd } = this.#textarea;
    if (inputType?.startsWith("history") && selectionStart !== selectionEnd) {
      const record = inputType === "historyUndo" ? this.#undoRecords.findLast(({ text }) => text === value) : null;
      const caret = record?.caret ?? selectionEnd;
      this.#textarea.setSelectionRange(caret, caret);
    }
    this.#readInput({ isRequested: this.#state.input?.text !== value });
  }

  #handleKeyDown(event) {
    if (event.isComposing || event.keyCode === 229) return; // Safari fires compositionend before the keydown of its Enter
    this.#readInput();
    if (event.shiftKey || event.metaKey || !this.#runKeyCommand(event)) return;
    event.preventDefault();
    event.stopPropagation();
  }

  /** Return whether the key was handled. */
  #runKeyCommand({ key, ctrlKey, altKey, repeat }) {
    const state = this.#state;
    // An auto-repeating key that has moved the caret to the end of the text must stop there.
    if (key === "ArrowRight") return (!repeat || state.isAccepted) && this.#acceptChoice("word");
    if (key === " " && ctrlKey && !altKey) {
      this.#readInput({ isRequested: true });
      return true;
    }
    if (ctrlKey || altKey) return false;
    if (key === "Tab") return this.#acceptChoice("phrase") || this.#capturesTab;
    if (key === "End") return this.#acceptChoice("rest");
    if (key === "Enter") return state.isNavigated && this.#acceptChoice("phrase");
    if (key === "Escape") {
      const wasDisplayed = state.getAcceptedEdit("phrase") !== null;
      state.clearChoices();
      this.#capturesTab = false;
      this.#render();
      return wasDisplayed;
    }
    if (!state.isListVisible || (key !== "ArrowDown" && key !== "ArrowUp")) return false;
    state.moveSelection(key === "ArrowDown" ? 1 : -1);
    this.#render();
    return true;
  }

  /** Return whether there was anything to accept. */
  #acceptChoice(extent) {
    this.#readInput();
    const edit = this.#state.getAcceptedEdit(extent);
    if (!edit) return false;
    this.#applyEdit(edit);
    this.#dispatchEvent("accept", { addedLength: edit.text.length - (edit.end - edit.start) });
    this.#readInput({ isAccepted: true, isRequested: true });
    return true;
  }
}
