"""Sound in WAV files, which is encoded as it is read."""

import warnings
from pathlib import Path

import numpy as np
from scipy.io import wavfile

from eventsim._base.errors import EventsimError
from eventsim.data.account import tally
from eventsim.data.spikes import Spikes
from eventsim.encode.signals import by_encoding
from eventsim.io.formats import SOUND_ENCODING
from eventsim.io.options import Reading


def read_wav(path: Path, reading: Reading) -> Spikes:
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            rate, values = wavfile.read(path)
        except ValueError as error:
            raise EventsimError(f"it is corrupted, or is not sound in PCM or floating point: {error}") from None
    if any("EOF" in str(each.message) for each in caught):
        raise EventsimError("it is cut off: it holds less sound than it states")
    if len(values) < 2:
        raise EventsimError("it holds no sound")
    if values.dtype.kind != "f":  # from -1 to 1, whatever its depth
        half = 2.0 ** (8 * values.itemsize - 1)
        values = values / half - (values.dtype == np.uint8)
    spikes = by_encoding(reading.encoding or SOUND_ENCODING.get(), [values], rate)
    tally(read=spikes.n_events)
    return spikes
