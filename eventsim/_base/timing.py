"""Times, instants and steps. Times are float64 milliseconds everywhere."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from eventsim._base.errors import EventsimError
from eventsim._base.limits import MAX_STEPS

INSTANT = 2.0**-48
"""Times closer than this fraction of their size (16 to 32 units in the last place) are one instant."""


def step_of(time: Any, dt: float) -> Any:
    """The number, as a float, of the step that holds `time`. A time on the grid up to rounding opens its step.

    Takes a number or an array, and compiles under numba.
    """
    return np.floor(time / dt * (1.0 + INSTANT))


def steps_in(durations: ArrayLike, dt: float) -> NDArray[np.int64]:
    """How many steps start within `[0, duration)`."""
    steps = np.ceil(np.asarray(durations) / dt * (1.0 - INSTANT))
    if steps.max(initial=0) > MAX_STEPS:
        raise EventsimError(
            f"a step of {dt:g} ms cuts a sample into {steps.max():,.0f} steps, past the limit of {MAX_STEPS:,}. "
            "Use a larger step or shorter samples"
        )
    return steps.astype(np.int64)


def nearest_steps(spans: ArrayLike, dt: float) -> NDArray[np.int64]:
    """Delays or refractory times in whole steps; a half rounds up."""
    return np.minimum(step_of(np.asarray(spans) + dt / 2, dt), MAX_STEPS).astype(np.int64)
