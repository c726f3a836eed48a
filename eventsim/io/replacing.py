"""Refusing to replace a file that the user can hardly have meant."""

from pathlib import Path

from eventsim.errors import EventsimError, FormatError
from eventsim.io import container
from eventsim.io.manifest import KEY


def check_replaceable(path: Path, by_model: bool) -> None:
    """A slip in the arguments, such as a wildcard without an output, must not cost a recording or a trained model."""
    try:
        with container.open_hdf5(path) as file, container.blaming(path):
            is_ours, is_model = container.is_own(file) or KEY in file or f"scratch/{KEY}" in file, "network" in file
    except FormatError:
        return
    if not is_ours or is_model != by_model:
        content = "was not written by eventsim" if not is_ours else "holds a model" if is_model else "holds spikes"
        raise EventsimError(f"the output {path} exists and {content}; choose another name, or delete it first")
