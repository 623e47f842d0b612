// Shows what an import read and skipped.

import { createElement } from "./dom.js";

function* describeFile({ tables, sample, source_langs, target_langs, skipped_lines, warnings }) {
  for (const { sheet, columns } of tables) {
    const roles = columns.map(({ role, number, header }) => `${role} = ${header ? `“${header}”` : `column ${number}`}`);
    yield `Columns${sheet ? ` of ${sheet}` : ""}: ${roles.join(", ")}`;
  }
  if (sample) {
    yield `Languages: ${source_langs.join(", ")} → ${target_langs.join(", ")}`;
    yield `First entry: ${sample.source} → ${sample.target}${sample.forbidden ? " (forbidden)" : ""}`;
  }
  for (const [reason, lineNumbers] of Object.entries(skipped_lines)) yield `Skipped as ${reason}: line ${lineNumbers.join(", ")}`;
  for (const warning of warnings) yield `Warning: ${warning}`;
}

/** Return the elements that describe the response of an import route. */
export function createImportReport({ imported, skipped, reasons, files, skipped_files }) {
  const reasonTexts = Object.entries(reasons).map(([reason, count]) => `; ${count} ${reason}`);
  const createList = (lines) => createElement("ul", {}, ...Array.from(lines, (line) => createElement("li", {}, line)));
  return [
    createElement("b", {}, `Imported ${imported}, skipped ${skipped}${reasonTexts.join("")}`),
    ...files.flatMap((file) => [createElement("p", {}, file.name), createList(describeFile(file))]),
    ...skipped_files.map(({ name, reason }) => createElement("p", {}, `Skipped ${name}: ${reason}`)),
  ];
}
