// The scrolling list of segments. Only the chunks near the viewport and the active segment's have rows,
// so a keystroke costs the same in a job of any length.

import { createElement, getElement } from "./dom.js";
import { SegmentRow } from "./segment_row.js";

const CHUNK_SIZE = 10;
const ESTIMATED_ROW_HEIGHT_PX = 64;
const RENDER_MARGIN_PX = 400;

export class SegmentList {
  /** The indices of the segments that passed the filter when it was last applied. */
  visibleIndices = [];
  element = getElement("segments");
  #state;
  #rowsByIndex = new Map();
  #chunksByIndex = new Map();
  /** The segment indices of each chunk element. */
  #indicesByChunk = new Map();
  #distantChunks = new Set();
  #observer = new IntersectionObserver((entries) => this.#updateChunks(entries), { root: this.element, rootMargin: `${RENDER_MARGIN_PX}px` });

  constructor(state) {
    this.#state = state;
    state.addEventListener("segment", ({ detail: index }) => this.#rowsByIndex.get(index)?.render());
    state.addEventListener("status", () => this.#rowsByIndex.forEach((row) => row.renderStatus()));
    this.element.addEventListener("scrollend", () => this.#saveScrollPosition());
  }

  /** Show the segments that satisfy `predicate`. */
  applyFilter(predicate) {
    const { segments } = this.#state;
    this.visibleIndices = [...segments.keys()].filter((index) => segments[index].source.trim() && predicate(segments[index]));
    this.#observer.disconnect();
    for (const collection of [this.#rowsByIndex, this.#chunksByIndex, this.#indicesByChunk, this.#distantChunks]) collection.clear();
    this.element.replaceChildren();
    for (let start = 0; start < this.visibleIndices.length; start += CHUNK_SIZE) {
      const indices = this.visibleIndices.slice(start, start + CHUNK_SIZE);
      const chunk = this.element.appendChild(createElement("ol"));
      chunk.style.height = `${indices.length * ESTIMATED_ROW_HEIGHT_PX}px`;
      this.#indicesByChunk.set(chunk, indices);
      for (const index of indices) this.#chunksByIndex.set(index, chunk);
      this.#observer.observe(chunk);
    }
  }

  /** Return the row of segment `index`, rendering it if needed, or undefined if the filter hides it. */
  getRow(index) {
    const chunk = this.#chunksByIndex.get(index);
    if (chunk) this.#renderChunk(chunk);
    return this.#rowsByIndex.get(index);
  }

  findRow(element) {
    return this.#rowsByIndex.get(element.closest("[data-number]")?.dataset.number - 1);
  }

  /** Replace the row's elements, which removes its edits from the document's shared undo history. */
  recreateRow(row) {
    if (this.#rowsByIndex.get(row.index) !== row) return;
    row.element.replaceWith(this.#createRow(row.index));
  }

  /** Render the chunks around `row` first, since their estimated heights would shift it later. */
  scrollToRow(row, offset = null) {
    const chunk = row.element.parentElement;
    for (const neighbour of [chunk.previousElementSibling, chunk.nextElementSibling]) if (neighbour) this.#renderChunk(neighbour);
    if (offset === null) row.element.scrollIntoView({ block: "nearest" });
    else this.element.scrollTop += this.#getOffset(row) - offset;
  }

  #saveScrollPosition() {
    const isInViewport = (row) => this.#getOffset(row) > -row.element.offsetHeight && this.#getOffset(row) < this.element.clientHeight;
    const [topRow] = [...this.#rowsByIndex.values()].filter(isInViewport).sort((a, b) => a.index - b.index);
    if (topRow) this.#state.saveView({ topIndex: topRow.index, topOffset: this.#getOffset(topRow) });
  }

  #getOffset(row) {
    return row.element.getBoundingClientRect().top - this.element.getBoundingClientRect().top;
  }

  #createRow(index) {
    const row = new SegmentRow(this.#state, index);
    this.#rowsByIndex.set(index, row);
    return row.element;
  }

  #renderChunk(chunk) {
    if (chunk.firstChild) return;
    chunk.append(...this.#indicesByChunk.get(chunk).map((index) => this.#createRow(index)));
    chunk.style.height = "";
  }

  #updateChunks(entries) {
    for (const { target: chunk, isIntersecting } of entries) {
      if (!this.#indicesByChunk.has(chunk)) continue;
      if (isIntersecting) {
        this.#distantChunks.delete(chunk);
        this.#renderChunk(chunk);
      } else if (chunk.firstChild) this.#distantChunks.add(chunk);
    }
    for (const chunk of this.#distantChunks) {
      if (chunk === this.#chunksByIndex.get(this.#state.activeIndex)) continue;
      this.#distantChunks.delete(chunk);
      chunk.style.height = `${chunk.getBoundingClientRect().height}px`;
      chunk.replaceChildren();
      for (const index of this.#indicesByChunk.get(chunk)) this.#rowsByIndex.delete(index);
    }
    this.#saveScrollPosition(); // a jump can end before its rows exist
  }
}
