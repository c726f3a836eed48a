"""Working through batches on several threads or a Dask cluster, in order and with few of them held at once."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_order(submit: Callable[[Item], Any], items: Iterable[Item], ahead: int) -> Iterator[Any]:
    """The results of the futures that `submit` gives for `items`, with at most `ahead` unfinished."""
    pending: deque[Any] = deque()
    try:
        for item in items:
            pending.append(submit(item))
            if len(pending) >= ahead:
                yield _awaited(pending.popleft())
        while pending:
            yield _awaited(pending.popleft())
    finally:
        for future in pending:
            future.cancel()


def on_threads(work: Callable[[Item, Event], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """`work(item, stop)` for each item. `stop` is set when the caller gives up, as on Ctrl-C."""
    stop = Event()
    with ThreadPoolExecutor(threads) as pool:
        try:
            yield from in_order(lambda item: pool.submit(work, item, stop), items, 2 * threads)
        finally:
            stop.set()


def _awaited(future: Any) -> Any:
    """Its result. The wait comes in short spells, since Ctrl-C cannot end a long one on every system."""
    while not future.done():
        with suppress(TimeoutError):
            future.exception(timeout=0.2)
    return future.result()


def all_at_once(work: Callable[[Item], None], items: Sequence[Item]) -> None:
    """`work` on every item at the same time, for work that waits for the others. The first runs on this thread."""
    with ThreadPoolExecutor(len(items) - 1) as pool:
        others = [pool.submit(work, item) for item in items[1:]]
        work(items[0])
        for future in others:
            _awaited(future)
