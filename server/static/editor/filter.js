// Chooses the listed segments, and restores the view when a job opens.

import { getElement } from "./dom.js";

export function setUpFilter(state, list, editor) {
  const [searchInput, unconfirmedCheckbox] = ["search", "unconfirmed-only"].map(getElement);
  let displayedJob = null;

  function applyFilter() {
    const query = searchInput.value.trim().toLowerCase();
    const containsQuery = ({ source, target }) => !query || source.toLowerCase().includes(query) || target.toLowerCase().includes(query);
    list.applyFilter((segment) => containsQuery(segment) && !(unconfirmedCheckbox.checked && (segment.confirmed || segment.locked)));
    if (list.visibleIndices.length && !list.visibleIndices.includes(state.activeIndex)) {
      state.activateSegment(list.visibleIndices.find((index) => index > state.activeIndex) ?? list.visibleIndices[0]);
    }
    editor.attachToActiveRow();
  }

  searchInput.oninput = unconfirmedCheckbox.onchange = () => {
    applyFilter();
    editor.revealSegment();
  };
  searchInput.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    editor.focusSegment(state.activeIndex);
  };
  state.addEventListener("job", () => {
    if (state.job !== displayedJob) [searchInput.value, unconfirmedCheckbox.checked] = ["", false];
    displayedJob = state.job;
    getElement("workspace").hidden = false;
    const { topIndex, topOffset } = state.job.view ?? {};
    applyFilter();
    const topRow = list.getRow(topIndex);
    editor.focusSegment(state.activeIndex, { preventScroll: Boolean(topRow) });
    if (topRow) list.scrollToRow(topRow, topOffset);
  });
}
