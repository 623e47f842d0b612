// The editor's state and every change to it, without DOM or network access.
//
// A segment has the fields of /documents/segments or /sentences, and:
//   changed       whether the download must write it
//   isPropagated  whether its target was copied from a repetition
//   joins         [{ offset, before }]: where each joined segment starts in `source`, and the white space that it had
//   submission    { order, project, isForced }, while its confirmation waits for the check
//   check         { target, problems }, if the check of `target` found problems
//   copies        [{ project, id, target }]: what each project holds of it once the outbox is empty.
//                 A null `target` is unknown or outdated.

import { computeSegmentId } from "./segment_ids.js";

export const isEditable = (segment) => !segment.locked && segment.source.trim() !== "";
const getRepetitionKey = (segment) => `${segment.plural_form ?? ""}:${segment.source}`;
const shiftJoins = (joins, distance) => joins.map(({ offset, before }) => ({ offset: offset + distance, before }));

/**
 * Dispatches `job` when the list of segments changes, `segment` with the index of a changed one, `status` when
 * any status may have changed, `active`, `project` and `statistics`.
 */
export class EditorState extends EventTarget {
  /** `{ id, name, languages, keys, characters, unsaved, view }`, or null. */
  job = null;
  /** The opened XLIFF or PO file, or null for pasted text. */
  file = null;
  segments = [];
  /** The writes `{ order, project, id, body }` that the server has not acknowledged, oldest first. It outlives the job. */
  outbox = [];
  /** The name of the project that confirmed segments go to, or "". */
  project = "";
  /** The result of GET /projects/{name}, or null unless that project is known to exist. */
  projectInfo = null;
  activeIndex = -1;
  /** Counts the changes that a download includes. */
  revision = 0;

  #writeRecord;
  #nextOrder = 0;
  #submittedSegments = new Set();
  #indicesByRepetitionKey = new Map();
  /** The order of the last write in the outbox, by project and segment id. */
  #lastWriteOrders = new Map();

  /** `writeRecord(kind, key, value)` persists a `job`, `segment` or `outbox` record. A null value deletes it. */
  constructor(writeRecord, project, outbox = []) {
    super();
    this.#writeRecord = writeRecord;
    Object.assign(this, { project, outbox });
    for (const write of outbox) this.#lastWriteOrders.set(`${write.project}/${write.id}`, write.order);
    this.#nextOrder = (outbox.at(-1)?.order ?? -1) + 1;
  }

  /** Show a job that is already stored. */
  openJob(job, file, segments) {
    Object.assign(this, { job, file, segments });
    const submitted = segments.filter((segment) => segment.submission).sort((a, b) => a.submission.order - b.submission.order);
    this.#submittedSegments = new Set(submitted);
    this.#nextOrder = Math.max(this.#nextOrder, (submitted.at(-1)?.submission.order ?? -1) + 1);
    const pendingIndex = segments.findIndex((segment) => isEditable(segment) && !segment.confirmed);
    this.activeIndex = job.view?.activeIndex ?? (pendingIndex >= 0 ? pendingIndex : segments.findIndex(({ source }) => source.trim()));
    this.#indexSegments();
  }

  get activeSegment() {
    return this.segments[this.activeIndex];
  }

  /** The oldest segment that waits for its check. */
  get nextSubmittedSegment() {
    return this.#submittedSegments.values().next().value;
  }

  get unsentCount() {
    return this.outbox.length + this.#submittedSegments.size;
  }

  getRepetitionCount(segment) {
    return this.#indicesByRepetitionKey.get(getRepetitionKey(segment)).length;
  }

  /** Return `locked`, `draft`, `problem`, `sending`, `confirmed`, or `local` if the project lacks a confirmed segment. */
  getStatus(segment) {
    if (!isEditable(segment)) return "locked";
    if (segment.submission) return "sending";
    if (!segment.confirmed) return segment.check ? "problem" : "draft";
    if (!this.#isSynchronized(segment)) return "local";
    return this.#getCopies(segment, this.project).some(({ id }) => this.#lastWriteOrders.has(`${this.project}/${id}`)) ? "sending" : "confirmed";
  }

  countSegments() {
    const counts = { editable: 0, confirmed: 0, problem: 0, unsynchronized: 0 };
    for (const segment of this.segments) {
      if (!isEditable(segment)) continue;
      counts.editable++;
      if (segment.confirmed) counts.confirmed++;
      else if (segment.check && !segment.submission) counts.problem++;
      if (!this.#isSynchronized(segment)) counts.unsynchronized++;
    }
    return counts;
  }

  activateSegment(index) {
    if (index === this.activeIndex) return;
    this.activeIndex = index;
    this.saveView({});
    this.#dispatchChange("active");
  }

  /** `view` has `topIndex` and `topOffset`: the first visible segment, and its distance from the list's top edge. */
  saveView(view) {
    this.job.view = { ...this.job.view, ...view, activeIndex: this.activeIndex };
    this.#saveJob();
  }

  selectProject(project) {
    Object.assign(this, { project, projectInfo: null });
    this.#dispatchChange("project");
    this.#dispatchChange("status");
  }

  setProjectInfo(projectInfo) {
    const isChanged = Boolean(projectInfo) !== Boolean(this.projectInfo);
    this.projectInfo = projectInfo;
    if (isChanged) this.#dispatchChange("project");
  }

  /** The fields that select the model and the project in a request. */
  get requestScope() {
    return { ...this.job?.languages, project: this.projectInfo ? this.project : null };
  }

  countKeystroke(addedLength) {
    this.job.keys++;
    this.job.characters += addedLength;
    this.#saveJob();
    this.#dispatchChange("statistics");
  }

  editTarget(index, target) {
    const segment = this.segments[index];
    if (!isEditable(segment) || target === segment.target) return;
    const isStatusChanged = segment.confirmed || segment.submission || (segment.check && !target);
    Object.assign(segment, { target, isPropagated: false });
    if (!target) segment.check = null; // otherwise the problems stay listed while the user corrects them
    this.#unconfirmSegment(index);
    this.#markChanged(index);
    if (isStatusChanged) this.#dispatchChange("status");
  }

  /** Queue the segment for its check. Submitting the same text again overrides warnings; `isForced` also errors. */
  submitSegment(index, isForced = false) {
    const segment = this.segments[index];
    if (!isEditable(segment) || !segment.target.trim() || (segment.submission && !isForced)) return;
    const hasOnlyWarnings = segment.check?.target === segment.target && segment.check.problems.every(({ severity }) => severity === "warning");
    segment.submission = { order: this.#nextOrder++, project: this.project, isForced: isForced || hasOnlyWarnings || segment.confirmed };
    this.#submittedSegments.delete(segment);
    this.#submittedSegments.add(segment);
    this.#propagateTarget(segment);
    this.#saveSegment(index);
    this.#dispatchChange("status");
  }

  /** Confirm `segment` unless it has `problems`. Does nothing if it has changed since `submission`. */
  applyCheck(segment, submission, problems) {
    if (!this.#submittedSegments.has(segment) || segment.submission !== submission) return;
    const index = this.segments.indexOf(segment);
    this.#submittedSegments.delete(segment);
    const confirmed = problems.length === 0;
    Object.assign(segment, { submission: null, confirmed, check: confirmed ? null : { target: segment.target, problems } });
    this.#synchronizeSegment(index, submission.project);
    this.#markChanged(index);
    this.#dispatchChange("status");
  }

  /** Make the selected project hold exactly this job's confirmed segments. Text reaches a new project only on request. */
  synchronizeProject() {
    for (const [index, segment] of this.segments.entries()) {
      if (!isEditable(segment) || this.#isSynchronized(segment)) continue;
      this.#synchronizeSegment(index, this.project);
      this.#writeRecord("segment", index, segment);
    }
    this.#dispatchChange("status");
  }

  /** Remove the outbox's first write. If the server refused it, its segment is no longer counted as stored. */
  finishWrite(isRefused = false) {
    const { order, project, id } = this.outbox.shift();
    this.#writeRecord("outbox", order, null);
    const isLastWrite = this.#lastWriteOrders.get(`${project}/${id}`) === order;
    if (isLastWrite) this.#lastWriteOrders.delete(`${project}/${id}`);
    const index = isRefused && isLastWrite ? this.segments.findIndex((segment) => this.#getCopies(segment, project).some((copy) => copy.id === id)) : -1;
    if (index >= 0) {
      this.#getCopies(this.segments[index], project).find((copy) => copy.id === id).target = null;
      this.#saveSegment(index);
    }
    this.#dispatchChange("status");
  }

  markDownloaded() {
    this.job.unsaved = false;
    this.#saveJob();
  }

  /** A file's segments are fixed, since its translation is written back segment by segment. */
  canJoinSegments(index) {
    return !this.file && index + 1 < this.segments.length;
  }

  joinSegments(index) {
    if (!this.canJoinSegments(index)) return;
    const [first, second] = this.segments.slice(index, index + 2);
    for (const offset of [0, 1]) this.#unconfirmSegment(index + offset);
    const separator = second.before && " ";
    const secondOffset = first.source.length + separator.length;
    const joined = {
      before: first.before,
      source: first.source + separator + second.source,
      target: [first.target, second.target].filter(Boolean).join(separator),
      copies: [...(first.copies ?? []), ...(second.copies ?? [])],
      joins: [...(first.joins ?? []), { offset: secondOffset, before: second.before }, ...shiftJoins(second.joins ?? [], secondOffset)],
    };
    this.#replaceSegments(index, 2, [joined]);
  }

  canSplitSegment(index, offset) {
    return !this.file && offset > 0 && offset < this.segments[index].source.length;
  }

  /** Split the source at `offset`. The first part keeps the target. A split at a join restores its white space. */
  splitSegment(index, offset) {
    if (!this.canSplitSegment(index, offset)) return;
    const segment = this.segments[index];
    const [first, second] = [segment.source.slice(0, offset).trimEnd(), segment.source.slice(offset).trimStart()];
    this.#unconfirmSegment(index);
    const { before, source, target, copies, joins = [] } = segment;
    const secondOffset = source.length - second.length;
    const between = joins.find((join) => join.offset === secondOffset)?.before ?? source.slice(first.length, secondOffset);
    this.#replaceSegments(index, 1, [
      { before, source: first, target, copies, joins: joins.filter((join) => join.offset < secondOffset) },
      { before: between, source: second, target: "", joins: shiftJoins(joins.filter((join) => join.offset > secondOffset), -secondOffset) },
    ]);
  }

  #replaceSegments(index, count, replacements) {
    const previousLength = this.segments.length;
    for (const copy of replacements.flatMap(({ copies = [] }) => copies)) copy.target = null; // it has the previous source
    this.segments.splice(index, count, ...replacements.map((segment) => ({ ...segment, confirmed: false, changed: true })));
    for (let key = index; key < Math.max(previousLength, this.segments.length); key++) this.#writeRecord("segment", key, this.segments[key] ?? null);
    this.activeIndex = index;
    this.job.unsaved = true;
    this.saveView({});
    this.#indexSegments();
  }

  #indexSegments() {
    this.#indicesByRepetitionKey = Map.groupBy(this.segments.keys(), (index) => getRepetitionKey(this.segments[index]));
    this.revision++;
    for (const type of ["job", "active", "status", "statistics"]) this.#dispatchChange(type);
  }

  /** Copy the target to the repetitions that the user has not written in. They stay unconfirmed. */
  #propagateTarget(segment) {
    segment.isPropagated = false;
    for (const index of this.#indicesByRepetitionKey.get(getRepetitionKey(segment))) {
      const repetition = this.segments[index];
      if (!isEditable(repetition) || repetition.confirmed || (repetition.target && !repetition.isPropagated)) continue;
      Object.assign(repetition, { target: segment.target, isPropagated: true });
      this.#markChanged(index);
    }
  }

  #unconfirmSegment(index) {
    const segment = this.segments[index];
    // A segment that the file confirms may be in the project from an earlier opening of that file.
    if (segment.confirmed && this.project && !this.#getCopies(segment, this.project).length) {
      segment.copies = [...(segment.copies ?? []), { project: this.project, id: this.#computeId(index), target: null }];
    }
    this.#submittedSegments.delete(segment);
    Object.assign(segment, { confirmed: false, submission: null });
    if (this.#getCopies(segment, this.project).length) {
      this.#synchronizeSegment(index, this.project);
      this.#dispatchChange("status");
    }
  }

  #getCopies(segment, project) {
    return segment.copies?.filter((copy) => copy.project === project) ?? [];
  }

  #isSynchronized(segment) {
    if (!this.project) return true;
    const copies = this.#getCopies(segment, this.project);
    return segment.confirmed ? copies.length === 1 && copies[0].target === segment.target : copies.length === 0;
  }

  /** Queue the writes after which `project` holds the segment once if it is confirmed, and otherwise not at all. */
  #synchronizeSegment(index, project) {
    if (!project) return;
    const segment = this.segments[index];
    const id = segment.confirmed ? this.#computeId(index) : null;
    for (const copy of this.#getCopies(segment, project)) if (copy.id !== id) this.#queueWrite(project, copy.id, segment.source, "");
    segment.copies = segment.copies?.filter((copy) => copy.project !== project) ?? [];
    if (!id) return;
    this.#queueWrite(project, id, segment.source, segment.target);
    segment.copies.push({ project, id, target: segment.target });
  }

  #computeId(index) {
    const repetitionIndices = this.#indicesByRepetitionKey.get(getRepetitionKey(this.segments[index]));
    for (let occurrence = repetitionIndices.indexOf(index); ; occurrence++) {
      const id = computeSegmentId(this.segments, index, occurrence, this.job.languages.target_lang);
      // After a join or split, a repetition may hold the id of this occurrence.
      const isTaken = !this.file && repetitionIndices.some((other) => other !== index && this.segments[other].copies?.some((copy) => copy.id === id));
      if (!isTaken) return id;
    }
  }

  #queueWrite(project, id, source, target) {
    const write = { order: this.#nextOrder++, project, id, body: { ...this.job.languages, source, target } };
    this.outbox.push(write);
    this.#lastWriteOrders.set(`${project}/${id}`, write.order);
    this.#writeRecord("outbox", write.order, write);
  }

  #markChanged(index) {
    this.segments[index].changed = this.job.unsaved = true;
    this.revision++;
    this.#saveJob();
    this.#saveSegment(index);
  }

  #saveJob() {
    this.#writeRecord("job", 0, this.job);
  }

  #saveSegment(index) {
    this.#writeRecord("segment", index, this.segments[index]);
    this.#dispatchChange("segment", index);
  }

  #dispatchChange(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }
}
