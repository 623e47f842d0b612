// The widget's style sheet. It is constructed, so the host page's Content-Security-Policy needs no `style-src` entry.

const styleSheet = new CSSStyleSheet();
styleSheet.replaceSync(`
.wlac-overlay {
  position: absolute; box-sizing: border-box; margin: 0; overflow: hidden; pointer-events: none;
  border: 0 solid transparent; background: none;
}
.wlac-overlay .wlac-typed { visibility: hidden; }
.wlac-phrase {
  color: color-mix(in srgb, currentColor 80%, transparent); border-radius: 3px;
  background: color-mix(in srgb, var(--wlac-accent, #2a8f86) 16%, transparent);
}
.wlac-rest { color: color-mix(in srgb, currentColor 68%, transparent); }
.wlac-list {
  position: fixed; inset: auto; box-sizing: border-box; margin: 0; padding: 4px; list-style: none;
  width: max-content; min-width: 200px; max-width: min(460px, 100vw - 16px); font: 15px/1.5 system-ui, sans-serif;
  color: CanvasText; background: Canvas; border: 1px solid #8886; border-radius: 8px; box-shadow: 0 6px 24px #0002;
}
.wlac-list li {
  display: flex; justify-content: space-between; align-items: baseline; gap: 24px; margin: 0; padding: 3px 10px;
  border-radius: 5px; cursor: pointer; overflow-wrap: anywhere;
}
.wlac-abridged bdi { max-width: 13em; overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
.wlac-list li:hover { background: #8882; }
.wlac-list li[aria-selected="true"] { background: color-mix(in srgb, var(--wlac-accent, #2a8f86) 16%, transparent); }
.wlac-list small { font-size: 12px; white-space: nowrap; color: color-mix(in srgb, currentColor 68%, transparent); }
`);

/** `root` is a document or shadow root. */
export function adoptStyles(root) {
  if (!root.adoptedStyleSheets.includes(styleSheet)) root.adoptedStyleSheets.push(styleSheet);
}
