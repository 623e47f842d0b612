// Draws a CompletionState: ghost text in a transparent copy of the textarea, and the list of choices in a popover.

import { createElement } from "./elements.js";
import { generateId } from "./http.js";
import { adoptStyles } from "./styles.js";

const COPIED_PROPERTIES = `color direction font-family font-feature-settings font-kerning font-size font-stretch font-style font-variant
  font-weight letter-spacing line-height overflow-wrap padding-bottom padding-left padding-right padding-top tab-size text-align
  text-indent text-transform unicode-bidi white-space word-break word-spacing`.split(/\s+/);
const LIST_GAP_PX = 6;
const LIST_TEXT_INSET_PX = 15;
const touchScreenQuery = matchMedia("(pointer: coarse)"); // without a Tab key, only the list can accept

export class CompletionView {
  #textarea;
  #spans = ["typed", "typed", "typed", "phrase", "rest"].map((name) => createElement("span", { className: `wlac-${name}` }));
  #overlay = createElement("div", { className: "wlac-overlay", ariaHidden: "true", hidden: true }, ...this.#spans);
  #list = createElement("ul", { className: "wlac-list", id: `wlac-${generateId()}`, role: "listbox", ariaLabel: "Suggestions", popover: "manual" });
  #isCaretAtEnd = false;
  #resizeObserver = new ResizeObserver(() => this.updatePosition());
  // The popover is not clipped with the textarea when an ancestor scrolls.
  #visibilityObserver = new IntersectionObserver((entries) => (this.#list.style.visibility = entries.at(-1).isIntersecting ? "" : "hidden"));

  /** `onChoose` gets the index of a clicked choice. */
  constructor(textarea, onChoose) {
    this.#textarea = textarea;
    for (const observer of [this.#resizeObserver, this.#visibilityObserver]) observer.observe(textarea);
    textarea.setAttribute("aria-autocomplete", "both");
    this.#list.onmousedown = (event) => event.preventDefault(); // keeps the focus in the textarea
    // On mousedown, hiding the list would deliver the click to the element beneath it.
    this.#list.onclick = (event) => {
      event.stopPropagation();
      const index = [...this.#list.children].indexOf(event.target.closest("li"));
      if (index >= 0) onChoose(index);
    };
  }

  remove() {
    for (const observer of [this.#resizeObserver, this.#visibilityObserver]) observer.disconnect();
    this.#overlay.remove();
    this.#list.remove();
    for (const name of ["autocomplete", "controls", "activedescendant"]) this.#textarea.removeAttribute(`aria-${name}`);
  }

  render(state) {
    const { phrase, rest } = state.getGhostText();
    const choices = state.isListVisible || touchScreenQuery.matches ? state.choices : [];
    this.#overlay.hidden = !(phrase || rest || choices.length);
    if (!this.#overlay.hidden && !this.#overlay.isConnected) {
      adoptStyles(this.#textarea.getRootNode());
      this.#textarea.after(this.#overlay, this.#list);
      this.#textarea.setAttribute("aria-controls", this.#list.id);
    }
    const { text = "", caret = 0 } = state.input ?? {};
    const wordStart = choices[0]?.edit.start ?? caret;
    // The zero-width space gives an empty word a position.
    const word = text.slice(wordStart, caret) || (wordStart === 0 || text[wordStart - 1] === "\n" ? "\u200b" : "");
    const texts = this.#overlay.hidden ? [] : [text.slice(0, wordStart), word, text.slice(caret), phrase, rest];
    this.#spans.forEach((span, index) => (span.textContent = texts[index] ?? ""));
    this.#isCaretAtEnd = state.isCaretAtEnd;

    this.#list.replaceChildren(...choices.map((choice, index) => this.#createOption(choice, index, index === state.selectedIndex)));
    this.#list.classList.toggle("wlac-abridged", Boolean(phrase)); // the ghost text shows the selected choice in full
    if (this.#list.isConnected) this.#list.togglePopover(choices.length > 0);
    if (choices.length) this.#textarea.setAttribute("aria-activedescendant", this.#list.children[state.selectedIndex].id);
    else this.#textarea.removeAttribute("aria-activedescendant");
    this.updatePosition();
  }

  #createOption({ label, confidence, origin = "model" }, index, isSelected) {
    const details = `${origin === "model" ? "" : `${origin} · `}${Math.round(100 * confidence)}%`;
    const properties = { role: "option", id: `${this.#list.id}-${index}`, ariaSelected: String(isSelected) };
    return createElement("li", properties, createElement("bdi", {}, label), createElement("small", {}, details));
  }

  updatePosition() {
    if (this.#overlay.hidden) return;
    this.#positionOverlay();
    if (this.#list.children.length) this.#positionList();
  }

  /** Cover the textarea's padding box, whichever ancestor is the overlay's containing block. */
  #positionOverlay() {
    const textarea = this.#textarea;
    const { style } = this.#overlay;
    const textareaStyle = getComputedStyle(textarea);
    for (const name of COPIED_PROPERTIES) style.setProperty(name, textareaStyle.getPropertyValue(name));
    const rect = textarea.getBoundingClientRect();
    const overlayRect = this.#overlay.getBoundingClientRect();
    const { left, top } = getComputedStyle(this.#overlay);
    Object.assign(style, {
      left: `${parseFloat(left) + rect.left + textarea.clientLeft - overlayRect.left}px`,
      top: `${parseFloat(top) + rect.top + textarea.clientTop - overlayRect.top}px`,
      width: `${rect.width - (textarea.offsetWidth - textarea.clientWidth)}px`, // clientWidth is rounded
      height: `${textarea.clientHeight}px`,
    });
    this.#overlay.scrollTo(textarea.scrollLeft, textarea.scrollTop);
  }

  /** Put the list below the caret's line and the ghost text, or above that line if only there is room. */
  #positionList() {
    const [, word, , phrase, rest] = this.#spans.map((span) => span.getBoundingClientRect());
    const textareaRect = this.#textarea.getBoundingClientRect();
    const ghostBottom = Math.min(Math.max(phrase.bottom, rest.bottom), textareaRect.bottom);
    const below = Math.max(word.bottom, this.#isCaretAtEnd ? ghostBottom : 0) + LIST_GAP_PX;
    const above = word.top - LIST_GAP_PX - this.#list.offsetHeight;
    const { offsetTop, height } = visualViewport; // excludes an on-screen keyboard
    const fitsBelow = below + this.#list.offsetHeight <= offsetTop + height;
    const maxLeft = Math.min(textareaRect.right, document.documentElement.clientWidth - LIST_GAP_PX) - this.#list.offsetWidth;
    this.#list.style.top = `${fitsBelow || above < offsetTop ? below : above}px`;
    this.#list.style.left = `${Math.max(Math.min(word.left - LIST_TEXT_INSET_PX, maxLeft), 0)}px`;
  }
}
