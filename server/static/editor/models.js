// The server's language pairs.

import { callApi } from "./api.js";
import { hideNotice, showNotice } from "./notices.js";

const POLL_INTERVAL_MS = 1000;

/** Return one model of each pair, waiting for as long as it is loading them or is unreachable. */
export async function waitForModels() {
  for (;;) {
    try {
      await callApi("GET", "readyz");
      const { models } = await callApi("GET", "models");
      hideNotice("models");
      return [...new Map(models.map((model) => [`${model.source_lang} ${model.target_lang}`, model])).values()];
    } catch (error) {
      if (error.status === 503) showNotice("models", "The server is loading its models. The editor starts when they are ready.");
      else if (error.status > 401) showNotice("models", `The models cannot be listed: ${error.message}`);
    }
    await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
  }
}

/** Return the languages of the first of `models` that matches a file's. "" matches any; a region, as in `de-CH`, is kept. */
export function resolveLanguages(models, { source_lang = "", target_lang = "" }) {
  const matchesLanguage = (tag, language) => !tag || tag.toLowerCase().split(/[-_@.]/)[0] === language;
  const model = models.find((candidate) => matchesLanguage(source_lang, candidate.source_lang) && matchesLanguage(target_lang, candidate.target_lang));
  if (!model) throw new Error(`this server has no model for ${source_lang || "any"} → ${target_lang || "any"}`);
  const addRegion = (language, tag) => [language, ...(/^[a-z]+[-_]([a-z]{2})(?![a-z])/i.exec(tag)?.slice(1).map((region) => region.toUpperCase()) ?? [])].join("-");
  return { source_lang: addRegion(model.source_lang, source_lang), target_lang: addRegion(model.target_lang, target_lang) };
}
