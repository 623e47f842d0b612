// The widget's example page.

import { attach } from "../wlac.js";

const [source, translation, status] = ["source", "translation", "status"].map((id) => document.getElementById(id));
// The query may hold more options, as in `?target_lang=fr&project=acme`.
const widget = attach(translation, { ...Object.fromEntries(new URLSearchParams(location.search)), source: source.value });

source.addEventListener("input", () => widget.update({ source: source.value }));
translation.addEventListener("wlac:error", ({ detail }) => (status.textContent = detail.error.message));
translation.addEventListener("wlac:response", () => (status.textContent = ""));
document.getElementById("widget-url").textContent = import.meta.resolve("../wlac.js");
