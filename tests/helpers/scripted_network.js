// Wraps `fetch` in a page, so that a test decides when and how each route responds.
//
// A rule, by route name or "*", is `{ status, body }`, "server", "fail", "drop response", "hang" (until the request
// times out), "hold" (until the test releases it) or, for /sentences, "split lines". Rules survive a reload.

const serverFetch = window.fetch.bind(window);
const DEFAULT_RULES = { complete: "hold", continue: { body: { text: "", words: [] } }, prepare: { body: {} }, sentences: "split lines" };
const getRules = () => ({ ...DEFAULT_RULES, ...JSON.parse(sessionStorage.getItem("network-rules")) });

async function applyRule(rule, url, options) {
  if (rule === "server") return serverFetch(url, options);
  if (rule === "drop response") await serverFetch(url, options);
  if (typeof rule === "string") throw new TypeError("Failed to fetch");
  // `json` resolves in a microtask, unlike a real body's, so the page has handled it before the next task.
  return Object.assign(new Response(null, { status: rule.status ?? 200 }), { json: async () => rule.body });
}

window.network = {
  /** `{ route, body }` of each unanswered request, oldest first. */
  heldRequests: [],
  setRules: (rules) => sessionStorage.setItem("network-rules", JSON.stringify({ ...getRules(), ...rules })),
  async releaseRequest(index, rule) {
    const [{ resolve, url, options }] = this.heldRequests.splice(index, 1);
    const response = applyRule(rule, url, options);
    resolve(response);
    await response.catch(() => {});
    await new Promise((resume) => setTimeout(resume));
  },
};

window.fetch = async (url, options = {}) => {
  const { pathname } = new URL(url, location);
  const route = /^\/projects\/.*\/segments\//.test(pathname) ? "segments" : pathname.slice(1);
  const body = typeof options.body === "string" ? JSON.parse(options.body) : null;
  const rules = getRules();
  const rule = rules[route] ?? rules["*"] ?? "server";
  if (rule === "split lines") {
    const segments = body.text.split("\n").map((source, index) => ({ source, before: index ? "\n" : "" }));
    return applyRule({ body: { segments } });
  }
  if (rule === "hang") return new Promise((_, reject) => options.signal?.addEventListener("abort", () => reject(options.signal.reason)));
  if (rule !== "hold") return applyRule(rule, url, options);
  return new Promise((resolve) => network.heldRequests.push({ route, body, resolve, url, options: { ...options, signal: null } }));
};
