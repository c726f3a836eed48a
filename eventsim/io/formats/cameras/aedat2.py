"""AEDAT 2.0, from jAER: a text header, then a big-endian address and time in µs for each record.

Pixels are turned as jAER shows them, with the origin moved to the top left as in every other camera format.
"""

import re
from pathlib import Path

import numpy as np

from eventsim._base.errors import EventsimError
from eventsim.data.account import skip
from eventsim.data.spikes import Spikes
from eventsim.io.formats.cameras.recording import Camera, WrappingCounter, header_lines, records, sensor_size
from eventsim.io.options import Reading

_DVS128 = "dvs128|tmpdiff128"
SENSORS = {
    _DVS128: (128, 128),
    "davis240|sbret10": (240, 180),
    "davis346": (346, 260),
    "davis640": (640, 480),
    "davis208": (208, 192),
    "davis128": (128, 128),
}
_DVS128_NOT_PIXEL = 0xFFFF8000
_DAVIS_NOT_PIXEL = 1 << 31 | 1 << 10
"""Frame or IMU data, or a pulse on the trigger input."""


def read(path: Path, reading: Reading) -> Spikes:
    with path.open("rb") as file:
        header = header_lines(file, b"#", rb"#End Of ASCII Header")
        chip = next((line.partition(":")[2].strip() for line in header if "AEChip:" in line), "")
        size = sensor_size(reading.sensor, chip, SENSORS)
        if size is None or (chip and not re.search(f"{_DVS128}|davis|sbret", chip, re.IGNORECASE)):
            raise EventsimError(
                f"its chip is {chip or 'not named'}, and only the addresses of DVS128 and DAVIS cameras are known. "
                "For one of those, give its width and height as `sensor`"
            )
        is_dvs128 = bool(re.search(_DVS128, chip, re.IGNORECASE)) if chip else tuple(size) == (128, 128)
        camera, clock = Camera(size), WrappingCounter(32)
        not_pixel = _DVS128_NOT_PIXEL if is_dvs128 else _DAVIS_NOT_PIXEL
        for block in records(file, [("address", ">u4"), ("t", ">u4")]):
            addresses, ticks = block["address"].astype(np.uint32), block["t"].astype(np.uint32)
            if np.bitwise_or.reduce(addresses) & not_pixel:
                rows = np.flatnonzero(addresses & not_pixel == 0)
                addresses, ticks = addresses.take(rows), ticks.take(rows)
                skip(len(block) - len(addresses))
            addresses = addresses.view(np.int32)
            if is_dvs128:
                x, y, on = (addresses >> 1) & 0x7F, addresses >> 8, ~addresses & 1
            else:
                x, y, on = (addresses >> 12) & 0x3FF, addresses >> 22, (addresses >> 11) & 1
            camera.add(clock.unwrap(ticks), size[0] - 1 - x, size[1] - 1 - y, on)
    return camera.finish()
