// The active segment: attaches the completion widget to its row, and passes its edits to the state.

import { attach } from "../../wlac.js";
import { callApi, reportConnectionError } from "./api.js";
import { getApiKey, requestApiKey } from "./api_key.js";
import { hideNotice, showNotice } from "./notices.js";
import { isEditable } from "./state.js";

const PREFETCHED_SEGMENT_COUNT = 2;

export class SegmentEditor {
  /** The active segment's row, or undefined if the filter hides it. */
  row;
  #state;
  #list;
  #widget = null;
  #widgetApiKey = null;
  /** The text's length before the user's current edit, or null if the edit is not a keystroke. */
  #lengthBeforeKeystroke = null;

  constructor(state, list) {
    this.#state = state;
    this.#list = list;
    state.addEventListener("active", () => this.attachToActiveRow());
    state.addEventListener("project", () => this.refreshSuggestions());
    const rowHandlers = {
      focusin: (row) => state.activateSegment(row.index),
      beforeinput: (row, { inputType }) => (this.#lengthBeforeKeystroke = /Paste|Drop|Drag|Cut/.test(inputType) ? null : row.textarea.value.length),
      input: (row) => this.#handleInput(row),
      click: (row, { target }) => this.#handleClick(row, target),
      "wlac:render": (row, { detail }) => {
        row.reserveSpace(detail.ghostText);
        row.renderSource(detail.sourceSpan);
      },
      "wlac:accept": (_, { detail }) => state.countKeystroke(detail.addedLength),
      "wlac:response": () => ["connection", "completion"].forEach(hideNotice),
      "wlac:error": (_, { detail }) => this.#handleError(detail.error),
    };
    for (const [type, handler] of Object.entries(rowHandlers)) {
      const listener = (event) => {
        const row = list.findRow(event.target);
        if (row) handler(row, event);
      };
      // The state must have the new text before the widget renders for it.
      list.element.addEventListener(type, listener, { capture: type === "input" });
    }
    list.element.addEventListener("mousedown", (event) => event.target.closest("button") && event.preventDefault()); // keeps the focus
  }

  attachToActiveRow() {
    const [previousRow, row] = [this.row, this.#list.getRow(this.#state.activeIndex)];
    if (row === previousRow) return;
    this.#widget?.detach();
    [this.row, this.#widget] = [row, null];
    if (previousRow) this.#list.recreateRow(previousRow);
    if (!row) return;
    if (row.segment === previousRow?.segment) row.termSpans = previousRow.termSpans; // the filter has replaced the row
    row.renderSource();
    row.element.classList.add("active");
    row.textarea.tabIndex = 0;
    this.#widget = attach(row.textarea, this.#buildWidgetOptions());
    this.#prefetchSegments();
  }

  #prefetchSegments() {
    const indices = this.#listFollowingIndices().filter((index) => this.#isPending(index));
    const sources = Array.from(indices.take(PREFETCHED_SEGMENT_COUNT), (index) => this.#state.segments[index].source);
    if (sources.length) callApi("POST", "prepare", { ...this.#state.requestScope, sources, phrase: true, spans: true }).catch(() => {}); // only a prefetch
  }

  refreshSuggestions() {
    this.#widget?.update(this.#buildWidgetOptions());
  }

  #buildWidgetOptions() {
    const { source, confirmed } = this.row.segment;
    this.#widgetApiKey = getApiKey();
    return { ...this.#state.requestScope, source, apiKey: this.#widgetApiKey, waitForEdit: confirmed };
  }

  /** Activate segment `index`, with the caret at the end of its text. */
  focusSegment(index, { preventScroll = false } = {}) {
    if (!this.#list.getRow(index)) return;
    this.#state.activateSegment(index);
    const { textarea } = this.row;
    textarea.focus({ preventScroll: true });
    textarea.setSelectionRange(textarea.value.length, textarea.value.length);
    if (!preventScroll) this.revealSegment();
  }

  revealSegment() {
    if (this.row) this.#list.scrollToRow(this.row);
  }

  /** Move by `step`, 1 or -1, to the nearest listed segment. */
  moveFocus(step) {
    this.#widget?.removeAutomaticSpace();
    const { visibleIndices } = this.#list;
    const { activeIndex } = this.#state;
    this.focusSegment(step > 0 ? visibleIndices.find((index) => index > activeIndex) : visibleIndices.findLast((index) => index < activeIndex));
  }

  /** Focus the next listed segment whose index satisfies `predicate`, continuing from the top. */
  focusNextSegment(predicate) {
    this.focusSegment(this.#listFollowingIndices().find(predicate));
  }

  *#listFollowingIndices() {
    const { visibleIndices } = this.#list;
    const start = visibleIndices.indexOf(this.#state.activeIndex);
    for (let offset = 1; offset <= visibleIndices.length; offset++) yield visibleIndices[(start + offset) % visibleIndices.length];
  }

  #isPending(index) {
    const segment = this.#state.segments[index];
    return index !== this.#state.activeIndex && isEditable(segment) && !segment.confirmed && !segment.submission;
  }

  /** The focus moves at once, so that the next keys reach the next segment however long the check takes. */
  confirmSegment(isForced = false) {
    if (!this.row) return;
    this.#widget.removeAutomaticSpace();
    const { segment, index } = this.row;
    if (isEditable(segment) && !segment.target.trim()) return;
    this.#state.submitSegment(index, isForced);
    this.#widget.update({ waitForEdit: true });
    this.focusNextSegment((otherIndex) => this.#isPending(otherIndex));
  }

  /** Replace the whole target, or with `atCaret` the selection, as one undo step. */
  insertText(text, { atCaret = false } = {}) {
    if (!this.row || this.row.textarea.readOnly) return;
    const { selectionStart, selectionEnd, value } = this.row.textarea;
    const [start, end] = atCaret ? [selectionStart, selectionEnd] : [0, value.length];
    const space = /^(ja|zh|th)\b/.test(this.row.textarea.lang) ? "" : " ";
    const spaceBefore = /[\p{L}\p{N},.;:]$/u.test(value.slice(0, start)) ? space : "";
    const spaceAfter = /^[\p{L}\p{N}]/u.test(value.slice(end)) ? space : "";
    const spacedText = spaceBefore + text + spaceAfter;
    this.#widget.replaceRange(start, end, spacedText);
    this.#state.countKeystroke(spacedText.length - (end - start));
  }

  #handleInput({ index, textarea }) {
    this.#state.editTarget(index, textarea.value);
    if (this.#lengthBeforeKeystroke !== null) this.#state.countKeystroke(textarea.value.length - this.#lengthBeforeKeystroke);
    this.#lengthBeforeKeystroke = null;
  }

  #handleClick(row, target) {
    if (target.matches("button")) {
      this.focusSegment(row.index, { preventScroll: true });
      this.confirmSegment(target.matches(".force"));
    } else if (target !== row.textarea && getSelection().isCollapsed) this.focusSegment(row.index, { preventScroll: true });
  }

  async #handleError(error) {
    if (error.code === "unknown_project") this.#state.setProjectInfo(null);
    else if (error.status === 0) reportConnectionError(error);
    else if (error.status !== 401) showNotice("completion", `No suggestions: ${error.message}`);
    else if (await requestApiKey(this.#widgetApiKey)) this.refreshSuggestions();
  }
}
