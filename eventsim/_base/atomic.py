"""Writing a file so that it appears whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from eventsim._base.errors import EventsimError

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def exclusive(path: Path, called: Path | None = None) -> Iterator[None]:
    """Be the only writer of `path`, which messages call `called`. A killed process loses its lock."""
    from filelock import FileLock, Timeout

    if not path.parent.is_dir():
        raise EventsimError(f"cannot write {path}: the folder {path.parent} does not exist")
    lock = FileLock(path.with_name(f".{path.name}.lock"), blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise EventsimError(
            f"{called or path} is being written by another job; wait for it or choose another name"
        ) from None
    try:
        yield
    finally:
        if os.name == "posix":  # elsewhere releasing deletes it
            Path(lock.lock_file).unlink(missing_ok=True)
        lock.release()


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` if the block succeeds, and is removed if not."""
    path = Path(os.path.realpath(path))
    if path.exists() and not path.is_file():
        raise EventsimError(f"cannot write {path}: it is a folder or a device, not a file")
    partial = path.with_name(f".{path.name}.partial")
    with exclusive(path):
        try:
            partial.unlink(missing_ok=True)
            yield partial
            with partial.open("rb+") as written:
                os.fsync(written.fileno())
            if path.exists():
                shutil.copymode(path, partial)
            partial.replace(path)
        except OSError as error:
            if error.errno is None or error.filename not in (None, str(partial)):
                raise
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from None
        finally:
            partial.unlink(missing_ok=True)
