"""Decoding jobs as generators, which yield the work items that they need and run no forward pass.

The caller computes the items, so it can batch those of several jobs without knowing their model.
A job may also yield futures, which must finish before its items are computed. Yielding nothing,
`yield []`, is a preemption point: the caller may run other jobs there, and it costs a microsecond.
"""

from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import Future
from contextlib import closing
from typing import Any, Protocol


class Executor(Protocol):
    def execute(self, items: list[Any]) -> None:
        """Compute `items` in order, unless finished. They are distinct, and name this executor."""


class WorkItem(Protocol):
    """A hashable unit of computation, which stores its own result."""

    @property
    def executor(self) -> Executor: ...


class CacheableWorkItem(WorkItem, Protocol):
    @property
    def cache_row(self) -> int:
        """The item's row in the KV cache, or 0 if it is not computed yet."""


type Dependency = WorkItem | Future[Any]
type DecodingCoroutine[T] = Generator[Sequence[Dependency], None, T]


class KvCacheFull(Exception):
    """The running jobs have pinned every row of a KV cache."""


def await_nodes(nodes: Iterable[CacheableWorkItem]) -> DecodingCoroutine[None]:
    """Suspend until `nodes`, given parents first, are computed. If all are cached, do not yield."""
    if pending := [node for node in nodes if not node.cache_row]:
        yield pending


def gather_coroutines[T](coroutines: Sequence[DecodingCoroutine[T]]) -> DecodingCoroutine[list[T]]:
    """Advance `coroutines` in lockstep, sharing forward passes. Return their results in order."""
    results: dict[int, T] = {}
    while len(results) < len(coroutines):
        items: list[Dependency] = []
        for index, coroutine in enumerate(coroutines):
            if index not in results:
                try:
                    while not (new_items := next(coroutine)):
                        yield new_items
                    items += new_items
                except StopIteration as stop:
                    results[index] = stop.value
                yield []
        if items:
            yield items
    return [results[index] for index in range(len(coroutines))]


def compute_nodes(items: Iterable[Dependency]) -> None:
    """Wait for the futures among `items`, then call each executor once, in order of occurrence."""
    items_by_executor: dict[Executor, list[WorkItem]] = {}
    for item in dict.fromkeys(items):
        if isinstance(item, Future):
            item.result()
        else:
            items_by_executor.setdefault(item.executor, []).append(item)
    for executor, batch in items_by_executor.items():
        executor.execute(batch)


def run_coroutine[T](coroutine: DecodingCoroutine[T]) -> T:
    """Run `coroutine` to completion, unbatched, and return its result."""
    with closing(coroutine):
        while True:
            try:
                compute_nodes(next(coroutine))
            except StopIteration as stop:
                result: T = stop.value
                return result
