"""Progress bars on standard error, shown inside `with show_progress():`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_shown: ContextVar[bool] = ContextVar("progress", default=False)
_in_bar: ContextVar[bool] = ContextVar("in a progress bar", default=False)


@contextmanager
def show_progress(shown: bool = True) -> Iterator[None]:
    """Draw a bar on standard error for long work, such as a fit or a run, that starts in this `with` block.

    Args:
        shown: False hides the bars again, inside a block that shows them.

    Returns:
        A context manager.

    Example:
        >>> with es.show_progress():
        ...     log = es.simulate(es.Network(0, {"out": es.Population(1)}), duration=10.0)
    """
    token = _shown.set(shown)
    try:
        yield
    finally:
        _shown.reset(token)


@contextmanager
def progress_bar(title: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the amount of work just done. Work nested in the block draws no bar of its own."""
    if not _shown.get() or _in_bar.get():
        yield lambda done: None
        return

    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False) as bars:
        task = bars.add_task(title, total=total)
        _in_bar.set(True)
        try:
            yield lambda done: bars.advance(task, done)
        finally:
            _in_bar.set(False)


def report(line: str) -> None:
    """Print a line of progress, if progress is shown."""
    if _shown.get():
        print(line, file=sys.stderr)
