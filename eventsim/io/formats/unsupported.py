"""Formats that people bring and eventsim does not read, each with a way out."""

import re
from pathlib import Path

from eventsim._base.errors import FormatError

_AS_NPZ = "save its arrays with numpy.savez"
_THROUGH_NEO = "Read it with Neo, and pass the result to eventsim.from_neo"

_FORMATS = [  # name, suffixes, first bytes, way out
    ("R data", ".rdata .rda .rds", rb"RD[ABX][23]\n", "In R, save the table with write.csv"),
    ("Zarr", ".zarr", None, f"Open it with zarr, and {_AS_NPZ}"),
    ("a Python pickle", ".pkl .pickle", None, f"Loading one can run code. If you trust it, load it and {_AS_NPZ}"),
    ("a PyTorch file", ".pt .pth", None, f"Load it with torch, and {_AS_NPZ}"),
    ("a ROS bag", ".bag .mcap", rb"#ROSBAG|\x89MCAP", "Export its events as text or HDF5, with t, x, y and p"),
    ("Arrow or Feather", ".arrow .feather", rb"ARROW1", "Save the table as Parquet"),
    ("JSON", ".json .jsonl", None, "Save the spikes as CSV, one to a row"),
    ("Event Stream", ".es", rb"Event Stream[\0-\2]", "Convert it to AEDAT 4 with faery"),
    ("AEDAT 1", "", rb"#!AER-DAT1", "Save it as AEDAT 2.0 with jAER"),
    ("Octave's text format", "", rb"# Created by Octave", "In Octave, save it with save -v7"),
    ("a Plexon file", ".plx .pl2", None, _THROUGH_NEO),
    ("a NeuroExplorer file", ".nex .nex5", None, _THROUGH_NEO),
    ("a Blackrock or Neuralynx file", ".nev .nse .nst .ntt", None, _THROUGH_NEO),
    ("a Spike2 file", ".smr .smrx", None, _THROUGH_NEO),
]


def unsupported(what: str, way_out: str) -> str:
    return f"is {what}, which is unsupported. {way_out}"


def refuse_unsupported(path: Path, head: bytes = b"") -> None:
    """Raise if a file that starts with `head`, or a folder, is known to be one of these."""
    suffix = Path(path.name.lower().removesuffix(".zip").removesuffix(".gz")).suffix
    if path.is_dir():
        is_zarr = any((path / name).exists() for name in (".zarray", ".zgroup", "zarr.json"))
        suffix = ".zarr" if is_zarr or suffix == ".zarr" else ""
    for name, suffixes, signature, way_out in _FORMATS:
        if suffix in suffixes.split() or (signature and re.match(signature, head)):
            raise FormatError(f"{path} {unsupported(name, way_out)}")
