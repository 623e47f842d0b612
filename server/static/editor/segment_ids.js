// The id under which a project stores a segment.

const FNV_OFFSET_BASIS = 0xcbf29ce484222325n;
const FNV_PRIME = 0x100000001b3n;

/**
 * Hash the source with its context and neighbours, and not the job or the file's name, so that a segment of a
 * reopened or renamed file replaces its earlier wording. `occurrence` distinguishes repetitions, and
 * `targetLanguage` the regions that share a project's language pair, such as `de-DE` and `de-CH`.
 */
export function computeSegmentId(segments, index, occurrence, targetLanguage) {
  const { source, context = "", plural_form = null } = segments[index];
  const key = JSON.stringify([targetLanguage, source, context, plural_form, segments[index - 1]?.source, segments[index + 1]?.source]);
  let hash = FNV_OFFSET_BASIS; // FNV-1a, since crypto.subtle requires HTTPS or localhost
  for (const byte of new TextEncoder().encode(key)) hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * FNV_PRIME);
  return `${hash.toString(36)}-${occurrence}`;
}
