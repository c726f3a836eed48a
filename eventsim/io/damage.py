"""Turning what goes wrong while a file is read into one error that names the file."""

import csv
import traceback
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from eventsim._base.atomic import PathLike
from eventsim._base.errors import EventsimError, FormatError

_SIGNS_OF_DAMAGE = (
    OSError, EOFError, LookupError, ValueError, RuntimeError, OverflowError, zipfile.BadZipFile, zlib.error, csv.Error,
)  # fmt: skip


@contextmanager
def errors_naming(path: PathLike) -> Iterator[None]:
    try:
        yield
    except FormatError:
        raise
    except EventsimError as error:
        raise FormatError(f"{path}: {error}") from None
    except Exception as error:
        is_the_systems = isinstance(error, OSError) and error.filename  # such as a missing file
        if is_the_systems or not (isinstance(error, _SIGNS_OF_DAMAGE) or _is_from_h5py(error)):
            raise
        raise FormatError(f"{path} is cut off or corrupted: {error}") from error


def _is_from_h5py(error: Exception) -> bool:
    """h5py answers a damaged type with a TypeError. From anywhere else that is a fault of ours, and must show."""
    *_, (innermost, _) = traceback.walk_tb(error.__traceback__)
    return str(innermost.f_globals.get("__name__")).startswith("h5py")
