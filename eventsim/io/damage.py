"""Turning what is wrong with a file into one error that names it. A fault of our own stays as it is."""

import csv
import json
import traceback
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import Any, NoReturn

from eventsim._base.atomic import PathLike
from eventsim._base.errors import EventsimError, FileTimeUnitError, FormatError, TimeUnitError

_PARSERS: tuple[str, ...] = ("h5py", "zipfile", "gzip", "pyarrow.parquet", "pyarrow._parquet", "pyarrow._csv")
_PARSERS += ("scipy.io.wavfile",)
_PARSERS += ("scipy.sparse._compressed.check_format", "torch.nn.modules.module.load_state_dict")
"""Code that is given nothing but a file's contents, and answers damage with errors of any kind."""


class MissingError(KeyError):
    """A part that a file lacks."""


class Stored(dict[str, Any]):
    """Named parts of a file. One that is missing is damage, unlike a key that any other dictionary lacks."""

    def __missing__(self, key: str) -> NoReturn:
        raise MissingError(key)


def from_json(text: str | bytes) -> Any:
    return json.loads(text, object_hook=Stored)


@contextmanager
def errors_naming(path: PathLike) -> Iterator[None]:
    try:
        yield
    except (FormatError, MemoryError):
        raise
    except EventsimError as error:
        raise (FileTimeUnitError if isinstance(error, TimeUnitError) else FormatError)(f"{path}: {error}") from None
    except Exception as error:
        if not _is_damage(error):
            raise
        cause = f"it lacks {error}" if isinstance(error, MissingError) else error
        raise FormatError(f"{path} is cut off or corrupted: {cause}") from error


def _is_damage(error: Exception) -> bool:
    """Whether only bad bytes give this error, or it came out of a parser."""
    if isinstance(error, OSError):
        return not error.filename  # the system names a file that is missing or locked
    frames = traceback.walk_tb(error.__traceback__)
    modules = [f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}" for frame, _ in frames]
    called = takewhile(lambda module: not module.startswith("eventsim."), reversed(modules))
    signs = (MissingError, EOFError, UnicodeError, json.JSONDecodeError, zlib.error, csv.Error)
    return isinstance(error, signs) or any(module.startswith(_PARSERS) for module in called)


def unsupported(what: str, way_out: str) -> str:
    return f"is {what}, which is unsupported. {way_out}"
