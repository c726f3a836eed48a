"""What Prophesee's RAW and DAT files share: what the header says of the sensor, and events that lie outside it."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from eventsim._base.errors import EventsimError
from eventsim.data.account import skip
from eventsim.data.spikes import Spikes
from eventsim.io.formats.cameras.recording import Camera, sensor_size

USUAL_SIZES = ((120, 100), (304, 240), (640, 480), (1280, 720))
"""The crops of N-CARS, then the sensors of the first, third and fourth generation."""

_PLUGINS = {"genx320": (320, 320), "gen3": (640, 480), "gen4|imx636": (1280, 720)}
_SYSTEMS = {
    ("2.0", (640, 480)): (0x15, 0x17, 0x19, 0x1C, 0x1D, 0x21, 0x22, 0x23, 0x29, 0x97, 0x99, 0xA1, 0xA2),
    ("2.0", (1280, 720)): (0x1A, 0x1F, 0x27),
    ("3.0", (640, 480)): (0x28,),
    ("3.0", (1280, 720)): (0x1E, 0x2E, 0x30, 0x31, 0x32),
}
"""The `system_ID` of the cameras with each default version of EVT and each size. Old headers give nothing else."""

_FEW_STRAYS = 100
_STRAY_SHARE = 0.1


def system_id(header: str) -> int | None:
    """The number of the camera's model. Other makers have numbers of their own, which tell us nothing."""
    found = re.search(r"^% system_ID (\d{1,12})$", header, re.MULTILINE)
    return int(found[1]) if found and not re.search(r"integrator_name (?!Prophesee)", header) else None


def system_defaults(header: str) -> tuple[str | None, tuple[int, int] | None]:
    """The version of EVT and the sensor's size that go with the header's `system_ID`."""
    number = system_id(header)
    return next((defaults for defaults, numbers in _SYSTEMS.items() if number in numbers), (None, None))


def stated_size(header: str) -> tuple[int, int] | None:
    """The sensor's size, in any of the three ways that Prophesee's headers give it."""
    if geometry := re.search(r"geometry (\d+)x(\d+)", header):
        return int(geometry[1]), int(geometry[2])
    width, height = (re.search(rf"\b{side}[ =](\d+)", header, re.IGNORECASE) for side in ("width", "height"))
    return (int(width[1]), int(height[1])) if width and height else None


def size_of_camera(header: str) -> Sequence[int] | None:
    """The size that a RAW header states, or else that of the camera which it names."""
    return sensor_size(stated_size(header), header, _PLUGINS) or system_defaults(header)[1]


class PropheseeCamera(Camera):
    """These sensors send a few events from outside their pixels, which are invalid. Many mean that the size is wrong.

    Args:
        given: the size that the user gave.
        known: the size that the header tells.
    """

    def __init__(self, given: Any, known: Sequence[int] | None, usual_sizes: Sequence[tuple[int, int]]) -> None:
        super().__init__(size := given or known, usual_sizes)
        self._size, self._is_certain = size, size is not None and list(size) == list(known or ())
        self._events = self._strays = 0

    def add(self, microseconds: NDArray[Any], x: NDArray[Any], y: NDArray[Any], on: NDArray[Any]) -> None:
        self._events += len(x)
        if self._size and len(x) and (x.max() >= self._size[0] or y.max() >= self._size[1]):
            inside = (x < self._size[0]) & (y < self._size[1])
            self._strays += int(np.sum(~inside))
            microseconds, x, y, on = (column[inside] for column in (microseconds, x, y, on))
        super().add(microseconds, x, y, on)

    def finish(self) -> Spikes:
        # A size that only the user vouches for may be a slip, so it gets a hundredth of the patience.
        allowed = (
            max(_FEW_STRAYS, _STRAY_SHARE * self._events) if self._is_certain else self._events * _STRAY_SHARE / 100
        )
        if self._size and self._strays > allowed:
            raise EventsimError(
                f"{self._strays:,} of its {self._events:,} events lie outside the sensor of {self._size[0]} x "
                f"{self._size[1]} pixels. Either the data is corrupted, or the sensor has another size (`sensor`)"
            )
        skip(self._strays)
        return super().finish()
