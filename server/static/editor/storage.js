// Stores the job and the outbox in IndexedDB. The schema is that of release 0.1.0, with more keys:
//   store `job`       0: the job; "file": its Blob, which 0.1.0 kept as the job's `file`; ["outbox", order]: a write
//   store `segments`  index: a segment
//
// Records that IndexedDB has not acknowledged go to a journal in localStorage when a write fails or the page
// unloads. localStorage is synchronous, and has a quota of its own.

const STORE_NAMES = ["job", "segments"];
const JOURNAL_KEY = "wlac-journal";
const RETRY_DELAY_MS = 3000;

/** `request` is an IDBRequest or an IDBTransaction. */
const toPromise = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = request.oncomplete = () => resolve(request.result);
    request.onerror = request.onabort = (event) => reject(event.target.error ?? new Error("the transaction was aborted"));
  });

function putRecord(transaction, { kind, key, value }) {
  const store = transaction.objectStore(kind === "segment" ? "segments" : "job");
  const storeKey = kind === "outbox" ? [kind, key] : key;
  if (value === null) store.delete(storeKey);
  else store.put(value, storeKey);
}

export class JobStorage {
  #database;
  #onResult;
  /** Unacknowledged records `{ kind, key, value }`, by kind and key. */
  #pendingRecords = new Map();
  #recordsInFlight = new WeakSet();
  #hasJournal = false;
  #isFlushScheduled = false;
  #retryTimer = 0;
  #isClosed = false;
  #isReplacingJob = false;
  #jobId;
  /** Whether a change is in neither IndexedDB nor the journal, after a failed write. */
  isAtRisk = false;

  /** `onResult` gets the error of each failed write, and null once every record is stored. */
  constructor(onResult) {
    this.#onResult = onResult;
  }

  /** Return `{ job, file, segments, outbox }`. `job` is undefined on the first visit. */
  async loadRecords() {
    const openRequest = indexedDB.open("wlac", 1);
    openRequest.onupgradeneeded = () => STORE_NAMES.forEach((name) => openRequest.result.createObjectStore(name));
    this.#database = await toPromise(openRequest);
    const transaction = this.#database.transaction(STORE_NAMES);
    const [jobStore, segmentStore] = STORE_NAMES.map((name) => transaction.objectStore(name));
    const requests = [jobStore.get(0), jobStore.get("file"), segmentStore.getAll(), jobStore.getAll(IDBKeyRange.lowerBound(["outbox"]))];
    const [job, file = null, segments, outbox] = await Promise.all(requests.map(toPromise));

    const records = {
      job: new Map([[0, job]]),
      segment: new Map(segments.entries()),
      outbox: new Map(outbox.map((write) => [write.order, write])),
    };
    this.#jobId = job?.id;
    const journal = JSON.parse(localStorage.getItem(JOURNAL_KEY));
    this.#hasJournal = journal !== null;
    for (const { kind, key, value } of journal?.records ?? []) {
      if (kind !== "outbox" && journal.jobId !== this.#jobId) continue;
      if (kind === "job") value.file = job.file; // JSON holds no Blob
      records[kind].set(key, value);
      this.writeRecord(kind, key, value);
    }
    const listValues = (kind) => [...records[kind]].sort(([a], [b]) => a - b).flatMap(([, value]) => value ?? []);
    return { job: records.job.get(0), file: job?.file ?? file, segments: listValues("segment"), outbox: listValues("outbox") };
  }

  /** Atomically replace the job and its segments. After a failure the previous job is intact. */
  async replaceJob(job, file, segments) {
    if (this.#isClosed) throw new Error("the editor is open in another tab");
    this.#isReplacingJob = true; // a record of the previous job must not be written after this transaction
    try {
      await this.#runTransaction((transaction) => {
        transaction.objectStore("segments").clear();
        segments.forEach((value, key) => putRecord(transaction, { kind: "segment", key, value }));
        putRecord(transaction, { kind: "job", key: 0, value: job });
        putRecord(transaction, { kind: "job", key: "file", value: file });
      });
      this.#jobId = job.id;
      for (const [name, { kind }] of this.#pendingRecords) if (kind !== "outbox") this.#pendingRecords.delete(name);
    } finally {
      this.#isReplacingJob = false;
      this.#flushRecords();
    }
  }

  /** The records that one event handler writes are stored in one transaction. */
  writeRecord(kind, key, value) {
    this.#pendingRecords.set(`${kind}:${key}`, { kind, key, value });
    if (this.#isFlushScheduled) return;
    this.#isFlushScheduled = true;
    queueMicrotask(() => this.#flushRecords());
  }

  async #flushRecords() {
    this.#isFlushScheduled = false;
    clearTimeout(this.#retryTimer);
    const entries = [...this.#pendingRecords].filter(([, record]) => !this.#recordsInFlight.has(record));
    if (this.#isClosed || this.#isReplacingJob || !entries.length) return;
    for (const [, record] of entries) this.#recordsInFlight.add(record);
    try {
      await this.#runTransaction((transaction) => entries.forEach(([, record]) => putRecord(transaction, record)));
      for (const [name, record] of entries) if (this.#pendingRecords.get(name) === record) this.#pendingRecords.delete(name);
      if (this.#hasJournal || this.isAtRisk) this.writeJournal();
      if (!this.#pendingRecords.size) this.#onResult(null);
    } catch (error) {
      for (const [, record] of entries) this.#recordsInFlight.delete(record);
      this.writeJournal();
      this.#onResult(error);
      this.#retryTimer = setTimeout(() => this.#flushRecords(), RETRY_DELAY_MS);
    }
  }

  async #runTransaction(writeRecords) {
    const transaction = this.#database.transaction(STORE_NAMES, "readwrite");
    try {
      writeRecords(transaction);
    } catch (error) {
      transaction.abort();
      throw error;
    }
    transaction.commit();
    await toPromise(transaction);
  }

  writeJournal() {
    if (this.#isClosed) return;
    try {
      const records = [...this.#pendingRecords.values()];
      if (records.length) localStorage.setItem(JOURNAL_KEY, JSON.stringify({ jobId: this.#jobId, records }));
      else localStorage.removeItem(JOURNAL_KEY);
      this.#hasJournal = records.length > 0;
      this.isAtRisk = false;
    } catch {
      this.isAtRisk = true;
    }
  }

  /** Write nothing more, because another tab has taken over. */
  close() {
    this.#isClosed = true;
  }
}
