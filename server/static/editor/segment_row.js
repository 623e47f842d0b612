// The DOM row of one segment.

import { createButton, createElement, findMarks, getElement, markText } from "./dom.js";

const template = getElement("row").content.firstElementChild;
/** Tags, common placeholders and outer spaces. They are only coloured here; the server checks them. */
const INLINE_ELEMENT_PATTERN = /<\/?[a-z][^<>]*>|%(?:\d+\$|\(\w+\))?[-#0+\d.]*(?:hh?|ll?|z)?[a-z]|\{\w*\}|^ +|(?<! ) +$/gi;
const STATUS_LABELS = {
  locked: "Locked",
  draft: "Confirm",
  problem: "Has problems; check again",
  sending: "Confirmed; waiting for the server",
  local: "Confirmed; not in this project",
  confirmed: "Confirmed",
};

export class SegmentRow {
  #state;
  #renderedCheck;
  #renderedMarks;
  termSpans = [];

  constructor(state, index) {
    this.#state = state;
    this.index = index;
    this.segment = state.segments[index];
    this.element = template.cloneNode(true);
    this.element.dataset.number = index + 1;
    this.textarea = this.element.querySelector("textarea");
    const { source_lang, target_lang } = state.job.languages;
    Object.assign(this.textarea, { lang: target_lang, readOnly: Boolean(this.segment.locked), ariaLabel: `Translation of segment ${index + 1}` });
    Object.assign(this.element.querySelector(".source"), { lang: source_lang, id: `source-${index}` });
    this.textarea.setAttribute("aria-describedby", `source-${index}`);
    this.renderSource();
    this.#renderNotes();
    this.render();
  }

  render() {
    // A textarea converts CR to LF, and assigning its value resets the caret and the undo history.
    if (this.textarea.value !== this.segment.target.replace(/\r\n?/g, "\n")) this.textarea.value = this.segment.target;
    this.reserveSpace("");
    this.renderStatus();
  }

  renderStatus() {
    const status = this.#state.getStatus(this.segment);
    if (this.element.dataset.status !== status) {
      this.element.dataset.status = status;
      Object.assign(this.element.querySelector(".confirm"), { title: STATUS_LABELS[status], ariaLabel: STATUS_LABELS[status], disabled: status === "locked" });
    }
    const check = status === "problem" ? this.segment.check : null;
    if (check === this.#renderedCheck) return;
    this.#renderedCheck = check;
    const problems = check?.problems.map(({ severity, message }) => createElement("p", { className: severity }, message));
    this.element.querySelector(".problems").replaceChildren(...(check ? [...problems, createButton("Confirm anyway", null, { className: "force", tabIndex: -1 })] : []));
  }

  /** Size the textarea for its text and `ghostText`: an invisible copy of both shares its grid cell. */
  reserveSpace(ghostText) {
    this.textarea.parentElement.dataset.text = this.textarea.value + ghostText;
  }

  /** Mark tags, line breaks, `termSpans`, and the source word at `alignedSpan`. */
  renderSource(alignedSpan = null) {
    const marks = [...(alignedSpan ? [{ span: alignedSpan, tagName: "mark" }] : []), ...this.termSpans.map((span) => ({ span, tagName: "dfn" }))];
    if (JSON.stringify(marks) === this.#renderedMarks) return;
    this.#renderedMarks = JSON.stringify(marks);
    const { source } = this.segment;
    marks.unshift(...findMarks(source, INLINE_ELEMENT_PATTERN, "code"), ...findMarks(source, /\n/g, "samp"));
    this.element.querySelector(".source").replaceChildren(...markText(source, marks));
  }

  #renderNotes() {
    const { context, notes = [], plural_form, plural_label } = this.segment;
    const repetitionCount = this.#state.getRepetitionCount(this.segment);
    const entries = [
      plural_form != null && ["Plural", plural_label || `form ${plural_form}`],
      context && ["Context", context],
      repetitionCount > 1 && ["Repetition", `${repetitionCount} in this job`],
      ...notes.map((note) => ["Note", note]),
    ];
    const createNote = ([label, text]) => createElement("p", {}, createElement("b", {}, label), " ", createElement("bdi", {}, text));
    this.element.querySelector(".notes").append(...entries.filter(Boolean).map(createNote));
  }
}
