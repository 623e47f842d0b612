"""The prefix trees of all sources in one fixed-size KV cache: allocation, eviction, decoding."""

import sys
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, field
from itertools import accumulate, chain, pairwise, starmap

import numpy as np

from wlac.decoding.coroutines import DecodingCoroutine, KvCacheFull, run_coroutine
from wlac.decoding.decoder_inputs import DecoderInputBuilder
from wlac.decoding.encoder_runner import EncoderRunner
from wlac.decoding.output_vocabulary import BundleVocabulary
from wlac.decoding.prefix_tree import MAX_DEPTH, Node, PrefixTree
from wlac.decoding.primer import NO_PRIMER, Primer
from wlac.decoding.protocols import Backbone
from wlac.decoding.steering import Steering, build_steered_source, steer_nodes
from wlac.decoding.text_thread import PIN_ENTRY, PIN_EXIT, is_on_text_thread

MIN_CACHE_ROWS = 2000
"""More than one request can pin: source, context, drafts, two searches, copies and look-ahead."""
PRUNE_THRESHOLD_NODES = 256
"""A larger tree loses the branches that its recent visits did not reach: those of earlier words."""
MAX_STEERING_BYTES = 128 * 2**20
"""Limit on the total `sys.getsizeof` of the trees' steerings. Pinned trees may exceed it."""
EXPIRY_BATCH_SIZE = 32
"""The number of visits evicted together. Each tree among them is traversed once."""


@dataclass(eq=False, slots=True)
class _Pin:
    """Prevents the eviction of the nodes of `trees` that were visited since `start_time`."""

    start_time: int
    trees: set[PrefixTree] = field(default_factory=set)


class TreeCache:
    """Not thread-safe: one thread runs all jobs."""

    def __init__(
        self, backbone: Backbone, vocabulary: BundleVocabulary, max_depth: int = MAX_DEPTH
    ) -> None:
        self.max_depth = max_depth
        self.scores = backbone.scores
        self._backbone = backbone
        self.encoder = EncoderRunner(backbone)
        self.vocabulary = vocabulary
        self._input_builder = DecoderInputBuilder(backbone.cache_row_count, max_depth)
        self._trees: dict[tuple[str, str, tuple[Steering, ...]], PrefixTree] = {}
        self._free_rows = list(range(backbone.cache_row_count - 1, 0, -1))
        self._steering_bytes = 0
        self._logical_time = 0
        self._pins: list[_Pin] = []  # of the running jobs, oldest first
        self._current_pin: _Pin | None = None  # of the job that is executing
        self._encoder_runs: dict[PrefixTree, Future[None]] = {}  # unfinished or failed
        self._visits: deque[tuple[int, PrefixTree]] = deque()  # (time, tree), oldest first

    @property
    def used_row_count(self) -> int:
        return self._backbone.cache_row_count - 1 - len(self._free_rows)

    def pin_visited_nodes[T](self, job: DecodingCoroutine[T]) -> DecodingCoroutine[T]:
        """Wrap `job` so that no node that it visits is evicted until it returns or is closed.

        The unfinished encoder runs of its trees are added to whatever it yields.
        """
        if is_on_text_thread():
            yield PIN_ENTRY
        if self._current_pin:  # an enclosing pin lasts at least as long
            return (yield from job)
        self._logical_time += 1
        self._pins.append(pin := _Pin(self._logical_time))
        try:
            with closing(job):
                while True:
                    if is_on_text_thread():  # a concurrent part of the same job left its pin
                        yield PIN_ENTRY
                    self._current_pin = pin
                    try:
                        items = next(job)
                    except StopIteration as stop:
                        result: T = stop.value
                        break
                    finally:
                        self._current_pin = None
                    yield [*self._get_encoder_runs(pin), *items] if self._encoder_runs else items
        finally:
            self._pins.remove(pin)
        yield PIN_EXIT
        return result

    def run_pinned_job[T](self, job: DecodingCoroutine[T]) -> T:
        return run_coroutine(self.pin_visited_nodes(job))

    def get_or_create_tree(
        self, source_text: str, cache_namespace: str = "", steerings: tuple[Steering, ...] = ()
    ) -> PrefixTree:
        """Return the tree of `source_text`, running the encoder if it is not cached.

        Call this only from a job that `pin_visited_nodes` wraps.
        """
        assert self._current_pin
        tree = self._trees.get(key := (source_text, cache_namespace, steerings))
        if tree is None:
            source = build_steered_source(source_text, self.vocabulary, steerings)
            primer = next((each for each in steerings if isinstance(each, Primer)), NO_PRIMER)
            row_count = len(primer.source_ids) + len(source.encoder_token_ids)
            rows = np.array(self._find_free_rows(row_count))
            start_token_id = self.vocabulary.tokenizer.decoder_start_id
            tree = PrefixTree(
                self, source, rows, start_token_id, cache_namespace, steerings, primer
            )
            self._start_encoder_run(tree)
            del self._free_rows[-len(rows) :]
            self._trees[key] = tree
            self._steering_bytes += sum(map(sys.getsizeof, steerings))
        elif (run := self._encoder_runs.get(tree)) and run.done() and run.exception():
            self._start_encoder_run(tree)
        self._current_pin.trees.add(tree)
        self._logical_time += 1
        tree.record_visit(self._logical_time)
        self._visits.append((self._logical_time, tree))
        if tree.cached_node_count > PRUNE_THRESHOLD_NODES:
            self._free_rows += tree.prune(min(tree.visit_times[0], self._get_pin_times()[tree]))
        if len(self._visits) > 8 * self._backbone.cache_row_count:
            self._evict_oldest_visits()
        while self._steering_bytes > MAX_STEERING_BYTES and self._evict_oldest_visits():
            pass
        return tree

    def execute(self, nodes: list[Node]) -> None:
        """Compute `nodes`, given parents first, grouped by tree in order of first occurrence."""
        nodes_by_tree: dict[PrefixTree, list[Node]] = {}
        for node in nodes:
            if not node.cache_row:  # another job may have computed it since it was yielded
                nodes_by_tree.setdefault(node.tree, []).append(node)
        if nodes_by_tree:
            self.decode(nodes_by_tree)

    def decode(self, nodes_by_tree: dict[PrefixTree, list[Node]]) -> None:
        """Compute the nodes. Trees share a forward pass up to `Backbone.max_source_tokens`."""
        batch: dict[PrefixTree, list[Node]] = {}
        source_length = 0
        for tree, nodes in nodes_by_tree.items():
            if batch and source_length + len(tree.source_rows) > self._backbone.max_source_tokens:
                self._run_forward_pass(batch)
                batch, source_length = {}, 0
            batch[tree] = nodes
            source_length += len(tree.source_rows)
        self._run_forward_pass(batch)

    def clear(self) -> None:
        """Evict every node that is not pinned."""
        while self._evict_oldest_visits():
            pass

    def evict_namespace(self, cache_namespace: str) -> None:
        """Evict the trees of `cache_namespace` that are not pinned."""
        self.evict_trees(
            tree for tree in self._trees.values() if tree.cache_namespace == cache_namespace
        )

    def evict_trees(self, candidates: Iterable[PrefixTree]) -> None:
        """Evict those of `candidates` that are cached and not pinned."""
        trees = set(candidates).intersection(self._trees.values()).difference(self._get_pin_times())
        if trees:
            self._visits = deque(visit for visit in self._visits if visit[1] not in trees)
        for tree in trees:
            self._evict_nodes(tree, tree.last_visit_time)

    def _start_encoder_run(self, tree: PrefixTree) -> None:
        token_ids = list(tree.source.encoder_token_ids)
        start = len(self.vocabulary.tokenizer.prompt_ids)
        token_ids[start:start] = tree.primer.source_ids
        if run := self.encoder.encode(token_ids, tree.source_rows):
            self._encoder_runs[tree] = run
        else:
            self._encoder_runs.pop(tree, None)

    def _get_encoder_runs(self, pin: _Pin) -> list[Future[None]]:
        """Return the unfinished or failed runs of the trees of `pin`."""
        self._encoder_runs = runs = {
            tree: run
            for tree, run in self._encoder_runs.items()
            if not run.done() or run.exception()
        }
        return [runs[tree] for tree in pin.trees if tree in runs]

    def _get_pin_times(self) -> dict[PrefixTree, int]:
        """Return the start time of the oldest pin of each pinned tree."""
        return {tree: pin.start_time for pin in reversed(self._pins) for tree in pin.trees}

    def _evict_oldest_visits(self) -> bool:
        """Free the rows that only the oldest visits reached. Return False if all are pinned."""
        visits, pin_times = self._visits, self._get_pin_times()
        pinned_visits, last_evicted_times = [], {}
        remaining_count = EXPIRY_BATCH_SIZE
        while visits and remaining_count:
            visit_time, tree = visit = visits.popleft()
            if tree in pin_times and visit_time >= pin_times[tree]:
                pinned_visits.append(visit)
            else:
                last_evicted_times[tree] = visit_time
                remaining_count -= 1
        visits.extendleft(reversed(pinned_visits))
        for tree, visit_time in last_evicted_times.items():
            self._evict_nodes(tree, visit_time)
        return bool(last_evicted_times)

    def _evict_nodes(self, tree: PrefixTree, max_visit_time: int) -> None:
        """Free the nodes last visited up to `max_visit_time`, and `tree` itself if that is all."""
        self._free_rows += tree.prune(max_visit_time + 1)
        if tree.last_visit_time == max_visit_time:
            rows = tree.source_rows.tolist()
            if run := self._encoder_runs.pop(tree, None):  # of a canceled job
                run.cancel()
                run.add_done_callback(lambda _: self._prepend_free_rows(rows))
            else:
                self._free_rows += rows
            self._steering_bytes -= sum(map(sys.getsizeof, tree.steerings))
            del self._trees[tree.source.text, tree.cache_namespace, tree.steerings], tree.root
            tree.primer_nodes.clear()

    def _prepend_free_rows(self, rows: list[int]) -> None:
        """Any thread may call this: it is atomic, and rows are allocated from the other end."""
        self._free_rows[:0] = rows

    def _find_free_rows(self, count: int) -> list[int]:
        """Return the last `count` free rows, evicting as needed.

        The caller removes them from `_free_rows` after the forward pass that fills them succeeds.
        """
        while len(self._free_rows) < count:
            if not self._evict_oldest_visits():
                raise KvCacheFull
        return self._free_rows[-count:]

    def _run_forward_pass(self, nodes_by_tree: dict[PrefixTree, list[Node]]) -> None:
        primed_nodes_by_tree = {
            tree: tree_nodes if tree.root.cache_row else tree.primer_nodes + tree_nodes
            for tree, tree_nodes in nodes_by_tree.items()
        }
        nodes = list(chain.from_iterable(primed_nodes_by_tree.values()))
        row_by_node = dict(zip(nodes, self._find_free_rows(len(nodes)), strict=True))
        inputs = self._input_builder.build_inputs(primed_nodes_by_tree, row_by_node)
        outputs = self._backbone.decode(inputs)
        del self._free_rows[-len(nodes) :]
        end_probabilities = outputs.ends.tolist()
        top_probabilities = outputs.chances.tolist()
        top_columns = outputs.columns.tolist()
        offsets = accumulate([len(tree.source_rows) for tree in nodes_by_tree], initial=0)
        source_slices = dict(zip(nodes_by_tree, starmap(slice, pairwise(offsets)), strict=True))
        for index, (node, row) in enumerate(row_by_node.items()):
            node.cache_row = row
            node.top_probabilities = top_probabilities[index]
            node.top_columns = top_columns[index]
            node.word_end_probability, node.separator_probability = end_probabilities[index]
            # Copies, since a view would keep the whole batch's array alive.
            node.hidden_state = outputs.states[index].copy()
            weights = outputs.looks[index, source_slices[node.tree]]
            if primer_length := len(node.tree.primer.source_ids):
                start = len(self.vocabulary.tokenizer.prompt_ids)
                primer_slice = slice(start, start + primer_length)
                weights = np.delete(weights, primer_slice)
            node.attention_weights = node.tree.source.map_attention_weights(weights)
            node.tree.cached_node_count += 1
        for tree, tree_nodes in nodes_by_tree.items():
            if tree.steerings:
                steer_nodes(tree_nodes, tree.steerings)
