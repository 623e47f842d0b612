// Polls the server's latency history once per second, and shows it.

const POLL_MS = 1000;
const TIMEOUT_MS = 5000;
const PERCENTILE_NAMES = ["p50", "p95", "p99"];
const STAGE_NAMES = ["queue", "encode", "recall", "rerank"];
const MAX_CHART_MS = 1000;
const CHART_DECADES = 4;

const windowField = document.getElementById("window");
let report;

function setText(id, text) {
  const element = document.getElementById(id);
  if (element.textContent !== text) element.textContent = text; // a live region announces each write
}

const formatPercentiles = (values) => PERCENTILE_NAMES.map((_, index) => values?.[index].toFixed(1) ?? "–");

function renderFigures() {
  if (!report) return;
  const { answered, refused, busy_fraction, percentiles } = report.windows.find(({ seconds }) => seconds === Number(windowField.value));
  formatPercentiles(percentiles.total).forEach((text, index) => setText(PERCENTILE_NAMES[index], text));
  setText("answered", String(answered));
  setText("refused", String(refused));
  setText("busy", `${(100 * busy_fraction).toFixed(0)}%`);
  const table = document.getElementById("stages");
  table.replaceChildren();
  for (const stage of STAGE_NAMES) {
    const row = table.insertRow();
    for (const text of [stage, ...formatPercentiles(percentiles[stage])]) row.insertCell().textContent = text;
  }
}

/** The chart's viewBox is 100 by 100, with a logarithmic y axis. */
function renderChart() {
  const { chart } = report;
  for (const path of document.querySelectorAll("#chart path[data-percentile]")) {
    const percentileIndex = PERCENTILE_NAMES.indexOf(path.dataset.percentile);
    const commands = chart.map((values, index) => {
      if (!values) return "";
      const decades = Math.min(Math.max(Math.log10(MAX_CHART_MS / values[percentileIndex]), 0), CHART_DECADES);
      const point = `${(100 * (index + 0.5)) / chart.length} ${(100 * decades) / CHART_DECADES}`;
      return chart[index - 1] ? `L${point}` : `M${point}m-0.4 0h0.8m-0.4 0`;
    });
    path.setAttribute("d", commands.join(""));
  }
}

windowField.addEventListener("change", renderFigures);
for (;;) {
  try {
    const response = await fetch("latency.json", { signal: AbortSignal.timeout(TIMEOUT_MS) });
    if (!response.ok) throw new Error(response.statusText);
    report = await response.json();
    setText("state", "");
    setText("models", report.models.join(", "));
    renderFigures();
    renderChart();
  } catch {
    setText("state", "The server does not answer.");
  }
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
}
