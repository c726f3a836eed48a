"""Refusing to replace a file that the user can hardly have meant."""

import zipfile
from pathlib import Path

from eventsim._base.errors import EventsimError, FormatError
from eventsim.io.formats.manifest import KEY, manifest_path
from eventsim.io.native import container


def check_replaceable(path: Path, by_model: bool) -> None:
    """A slip in the arguments, such as a wildcard without an output, must not cost a recording or a trained model."""
    try:
        with container.open_hdf5(path) as file, container.errors_naming(path):
            is_ours, is_model = container.is_own(file) or KEY in file or f"scratch/{KEY}" in file, "network" in file
    except FormatError:
        return
    if not is_ours or is_model != by_model:
        content = "was not written by eventsim" if not is_ours else "holds a model" if is_model else "holds spikes"
        raise EventsimError(f"the output {path} exists and {content}; choose another name, or delete it first")


def check_not_a_source(path: Path) -> None:
    """Refuse a table or an archive of arrays that eventsim did not export."""
    suffix, is_ours = path.suffix.lower(), True
    with container.errors_naming(path):
        if suffix in (".csv", ".tsv"):
            is_ours = manifest_path(path).exists()
        elif suffix == ".parquet":
            from pyarrow.parquet import read_metadata

            is_ours = KEY.encode() in (read_metadata(path).metadata or {})
        elif suffix == ".npz":
            with zipfile.ZipFile(path) as archive:
                is_ours = f"{KEY}.json" in archive.namelist()
    if not is_ours:
        raise EventsimError(
            f"the output {path} exists and was not written by eventsim. If a wildcard named it, add an output name; "
            "else delete it first"
        )
