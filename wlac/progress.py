"""Progress bars, on standard error so that results can be piped."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


def track_progress[T](
    items: Iterable[T], description: str, total: float | None = None
) -> Iterable[T]:
    """Show a bar while `items` are consumed."""
    return progress.track(items, description, total, console=console)


@contextmanager
def show_progress_bar(
    description: str, *, enabled: bool = True
) -> Iterator[Callable[[float], None]]:
    """Yield a callback that sets the completed fraction, from 0 to 1."""
    with progress.Progress(console=console, disable=not enabled, refresh_per_second=2) as bars:
        task = bars.add_task(description, total=1)
        yield lambda fraction: bars.update(task, completed=fraction)
