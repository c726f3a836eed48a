"""Prophesee DAT, N-CARS included: a text header, two bytes of event type and size, then µs and address."""

import re
from pathlib import Path

from eventsim._base.errors import EventsimError
from eventsim.data.outofcore.numbering import polarities
from eventsim.data.spikes import Spikes
from eventsim.io.formats.cameras.prophesee import USUAL_SIZES, PropheseeCamera, stated_size
from eventsim.io.formats.cameras.recording import WrappingCounter, header_lines, records
from eventsim.io.options import Reading

_PIXEL_EVENTS = (b"\x00\x08", b"\x0c\x08")


def read(path: Path, reading: Reading) -> Spikes:
    with path.open("rb") as file:
        header = "\n".join(header_lines(file, b"% ", rb"% end\s"))
        if not re.search(r"^% Version 2", header, re.MULTILINE | re.IGNORECASE):
            raise EventsimError("its header does not say 'Version 2', the only version of DAT that is read")
        if file.read(2) not in _PIXEL_EVENTS:
            raise EventsimError("it is cut off, or holds triggers or other events than those of pixels")
        camera, clock = PropheseeCamera(reading.sensor, stated_size(header), USUAL_SIZES), WrappingCounter(32)
        for block in records(file, [("t", "<u4"), ("address", "<u4")]):
            address = block["address"]
            camera.add(clock.unwrap(block["t"]), address & 0x3FFF, (address >> 14) & 0x3FFF, polarities(address >> 28))
    return camera.finish()
