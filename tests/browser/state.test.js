// The editor's and the widget's state, without a browser. Run by test_state.py.

import assert from "node:assert/strict";
import { test } from "node:test";

import { EditorState } from "../../server/static/editor/state.js";
import { CompletionState, MIN_READING_MS } from "../../server/static/widget/completion_state.js";
import { sliceFirstWord } from "../../server/static/widget/edits.js";

/** Return a function that returns an integer below its argument. */
function createRandom(seed) {
  return (limit) => (seed = (seed * 48271) % 2147483647) % limit;
}

/** Return a function that loads a state from the records that earlier states have written. */
function createStoredState(sources, languages = {}) {
  const segments = sources.map((source, index) => ({ source, target: "", before: "\n".repeat(index) }));
  const records = { job: new Map([[0, { languages }]]), segment: new Map(segments.entries()), outbox: new Map() };
  const writeRecord = (kind, key, value) => (value ? records[kind].set(key, structuredClone(value)) : records[kind].delete(key));
  const listValues = (kind) => [...records[kind]].sort(([a], [b]) => a - b).map(([, value]) => structuredClone(value));
  return (project) => {
    const state = new EditorState(writeRecord, project, listValues("outbox"));
    state.openJob(listValues("job")[0], null, listValues("segment"));
    return state;
  };
}

test("after any edits, joins, splits, refusals and reloads, a project holds exactly the confirmed segments", () => {
  for (let seed = 1; seed <= 200; seed++) {
    const random = createRandom(7919 * seed);
    const loadState = createStoredState(["a b", "a b", "a b", "a b", "c d", "a b"]);
    const projects = { first: new Map(), second: new Map() };
    let state = loadState("first");
    const applyWrite = ({ project, id, body }) => (body.target ? projects[project].set(id, `${body.source}=${body.target}`) : projects[project].delete(id));
    const finishCheck = (problems) => state.applyCheck(state.nextSubmittedSegment, state.nextSubmittedSegment.submission, problems);
    const actions = [
      (index) => state.editTarget(index, ["", "x", "y", "z"][random(4)]),
      (index) => state.editTarget(index, "w"),
      (index) => state.submitSegment(index),
      (index) => state.submitSegment(index),
      () => state.nextSubmittedSegment && finishCheck(random(4) ? [] : [{ severity: "error" }]),
      () => state.outbox.length && applyWrite(state.outbox[0]), // the response is lost
      () => state.outbox.length && (applyWrite(state.outbox[0]), state.finishWrite()),
      () => state.outbox[0]?.body.target && !random(3) && state.finishWrite(true),
      (index) => (random(2) ? state.joinSegments(index) : state.splitSegment(index, 1)),
      () => random(3) || state.selectProject(["first", "second", ""][random(3)]),
      () => (state = loadState(state.project)),
    ];
    for (let step = 0; step < 80; step++) actions[random(actions.length)](random(state.segments.length));
    while (state.nextSubmittedSegment) finishCheck([]);

    for (const [name, project] of Object.entries(projects)) {
      state.selectProject(name);
      state.synchronizeProject();
      for (; state.outbox.length; state.finishWrite()) applyWrite(state.outbox[0]);
      const expected = state.segments.filter(({ confirmed }) => confirmed).map(({ source, target }) => `${source}=${target}`);
      assert.deepEqual([...project.values()].sort(), expected.sort(), `seed ${seed}`);
    }
    assert.equal(loadState("").segments.map(({ source }) => source).join(" "), "a b a b a b a b c d a b");
  }
});

test("splits restore the line breaks that joins removed", () => {
  const loadState = createStoredState(["a b", "c", "d", "e"]);
  for (const index of [2, 0, 0]) loadState("").joinSegments(index);
  assert.equal(loadState("").segments[0].source, "a b c d e");
  for (const [index, offset] of [[0, 1], [1, 4], [1, 1], [3, 2]]) loadState("").splitSegment(index, offset);
  assert.deepEqual(loadState("").segments.map(({ before, source }) => before + source), ["a", " b", "\nc", "\n\nd", "\n\n\ne"]);
});

test("a translation replaces the same segment's only in its own region", () => {
  const [firstId, secondId, swissId] = ["de-DE", "de-DE", "de-CH"].map((target_lang) => {
    const state = createStoredState(["a"], { target_lang })("first");
    state.editTarget(0, "x");
    state.submitSegment(0);
    state.applyCheck(state.segments[0], state.segments[0].submission, []);
    return state.outbox[0].id;
  });
  assert.equal(firstId, secondId);
  assert.notEqual(firstId, swissId);
});

test("a check applies only to the text that was submitted", () => {
  const state = createStoredState(["a"])("first");
  state.editTarget(0, "x");
  state.submitSegment(0);
  const { submission } = state.segments[0];
  state.editTarget(0, "y");
  state.submitSegment(0);
  state.applyCheck(state.segments[0], submission, []);
  assert.deepEqual([state.segments[0].confirmed, state.outbox], [false, []]);
});

test("a repetition follows its first translation until the user writes in it", () => {
  const state = createStoredState(["a", "a", "a", "b"])("");
  const translateSegment = (index, target) => (state.editTarget(index, target), state.submitSegment(index));
  translateSegment(0, "x");
  state.editTarget(2, "own");
  translateSegment(0, "y");
  assert.deepEqual(state.segments.map(({ target }) => target), ["y", "y", "own", ""]);
});

function showPhrase(state, text, phraseText, typed = "") {
  state.setInput({ text, caret: text.length }, 0);
  const phrase = { text: phraseText, confidence: 0.5, replace_before: typed.length, replace_after: 0 };
  state.applyCompletion(state.buildCompletionRequest(), { suggestions: [], phrase, typed }, 0);
}

for (const [phraseText, typed, insertedText, delayMs, expected] of [
  ["die Datei", "d", "e", MIN_READING_MS, ["die"]],
  ["die Datei", "d", "i", MIN_READING_MS - 1, []],
  ["die Datei", "d", " ", MIN_READING_MS, []],
  ["die Datei", "d", ",", MIN_READING_MS, []],
  ["die Datei", "d", "pasted", MIN_READING_MS, []],
  [" die Datei", "", " ", MIN_READING_MS, ["die"]],
  [", die", "", "e", MIN_READING_MS, []],
]) {
  test(`typing "${insertedText}" ${delayMs} ms after "${phraseText}" rejects [${expected}]`, () => {
    const state = new CompletionState();
    showPhrase(state, "d", phraseText, typed);
    state.setInput({ text: `d${insertedText}`, caret: 1 + insertedText.length }, delayMs);
    assert.deepEqual(state.buildCompletionRequest().rejected, expected);
  });
}

test("a phrase stays while the typed text follows it, and no longer", () => {
  const state = new CompletionState();
  showPhrase(state, "d", "die Datei", "d");
  state.setInput({ text: "di", caret: 2 }, 0);
  assert.deepEqual(state.getAcceptedEdit("phrase"), { start: 2, end: 2, text: "e Datei" });
  assert.equal(state.choices[0].confidence, 0.5);
  state.setInput({ text: "dir", caret: 3 }, 0);
  assert.equal(state.getAcceptedEdit("phrase"), null);
});

test("the first word includes what precedes it, hyphens and decimal separators", () => {
  for (const [text, expected] of [[", dass er", ", dass"], [" <g1>E-Mail</g1>", " <g1>E-Mail"], ["3,5 kg", "3,5"], [".", "."]]) {
    assert.equal(sliceFirstWord(text), expected);
  }
});
