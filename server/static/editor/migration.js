// Reads a job that release 0.1.0 stored.

import { parseFile } from "./api.js";

/** That release sent a confirmed segment to the project as `JOB-INDEX`, and did not record whether it arrived. */
export function migrateJob(job, segments, project, storage) {
  if (job.format) return;
  job.format = 2;
  storage.writeRecord("job", 0, job);
  for (const [index, segment] of segments.entries()) {
    if (!project || !segment.changed) continue;
    segment.copies = [{ project, id: `${job.id}-${index}`, target: null }];
    storage.writeRecord("segment", index, segment);
  }
}

/**
 * Move the segments that release 0.1.0 stored, which have no `notes`, to their current indices.
 * That release omitted some plural forms and PO messages, and ignored memoQ's and Phrase's locks.
 * `omittedIndices` are the stored segments whose change has no unlocked, unambiguous destination.
 */
export async function migrateSegmentIndices(file, fileName, storedSegments) {
  const omittedIndices = [];
  if (storedSegments[0].notes) return { segments: storedSegments, omittedIndices };
  const { segments } = await parseFile(file, fileName);
  let index = 0;
  for (const [storedIndex, stored] of storedSegments.entries()) {
    const candidates = segments.slice(index, storedIndex + 1 + segments.length - storedSegments.length);
    // In a file with mixed line endings, a stored source can start with the text of preceding entries.
    const offset = candidates.findIndex(({ source }) => stored.source === source || stored.source.endsWith(`msgid "${source}`));
    index += Math.max(offset, 0);
    if ((offset >= 0 || candidates.length === 1) && !segments[index].locked) segments[index] = stored;
    else if (stored.changed) omittedIndices.push(storedIndex);
    index++;
  }
  return { segments, omittedIndices };
}
