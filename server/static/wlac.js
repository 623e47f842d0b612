// wlac's completion widget, served as /wlac.js. Its options and events are in docs/using/widget.md.

import { CompletionWidget } from "./static/widget/widget.js";

/** Add completion to `textarea`, which holds the translation of `options.source`. */
export function attach(textarea, options) {
  if (textarea?.localName !== "textarea") throw new TypeError("wlac: the first argument of attach must be a <textarea> element");
  if (typeof options?.source !== "string") throw new TypeError("wlac: options.source must be the source text, as a string");
  return new CompletionWidget(textarea, options);
}
