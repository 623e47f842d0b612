// The job's name, progress and statistics, in the header and the footer.

import { formatCount, getElement } from "./dom.js";

const LATENCY_SAMPLE_COUNT = 20;

function setText(id, text) {
  const element = getElement(id);
  if (element.textContent !== text) element.textContent = text;
}

export function setUpStatusBar(state) {
  const recentLatenciesMs = [];
  let problemCount = 0;

  function showCount(id, count, text) {
    getElement(id).hidden = !count;
    setText(id, text);
  }

  state.addEventListener("job", () => {
    const { name, languages } = state.job;
    document.title = `${name} – wlac`;
    setText("title", name);
    setText("languages", `${languages.source_lang} → ${languages.target_lang}`);
  });
  state.addEventListener("status", () => {
    const { editable, confirmed, problem, unsynchronized } = state.countSegments();
    setText("count", `${confirmed} of ${editable}`);
    getElement("progress").value = confirmed / (editable || 1);
    showCount("next-problem", problem, `${formatCount(problem, "segment")} with problems`);
    showCount("unsent", state.unsentCount, `${state.unsentCount} to send`);
    showCount("synchronize", unsynchronized, `Update ${formatCount(unsynchronized, "segment")} in the project`);
    if (problem > problemCount) setText("announcement", `${formatCount(problem, "segment")} with problems. Press F8.`);
    problemCount = problem;
  });
  state.addEventListener("statistics", () => {
    const { keys, characters } = state.job;
    setText("saved", characters > 0 ? `${Math.round(100 * Math.max(1 - keys / characters, 0))}%` : "–");
  });
  document.addEventListener("wlac:response", ({ detail }) => {
    recentLatenciesMs.splice(0, recentLatenciesMs.push(detail.latencyMs) - LATENCY_SAMPLE_COUNT);
    setText("latency", recentLatenciesMs.toSorted((a, b) => a - b)[recentLatenciesMs.length >> 1].toFixed(0));
  });
  getElement("synchronize").onclick = () => state.synchronizeProject();
}
