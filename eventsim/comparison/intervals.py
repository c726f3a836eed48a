"""How far a share that was measured on some samples may lie from that of all such samples, at 95% confidence."""

import math
from collections.abc import Sequence

from scipy.special import stdtrit

_Z = 1.959964


def interval(share: float, n: float) -> list[float]:
    """Wilson's interval for a share of `n` independent cases."""
    weight = _Z**2 / n
    centre, half = share + weight / 2, math.sqrt(weight * (share * (1 - share) + weight / 4))
    return [(centre - half) / (1 + weight) if share else 0.0, (centre + half) / (1 + weight) if share < 1 else 1.0]


def interval_of_spikes(share: float, n_spikes: int, sums: Sequence[float]) -> list[float] | None:
    """The spikes of one sample are not independent, so this goes by how much the share varies between samples.

    Args:
        sums: the number of samples that have spikes; and with p those of a sample that count toward the share and n
            all of them, the sums of p p, p n and n n.
    """
    n_samples, pp, pn, nn = sums
    if n_samples < 2:
        return None
    if not 0 < share < 1:
        return interval(share, n_samples)
    variance = (pp - 2 * share * pn + share**2 * nn) / n_spikes**2 * n_samples / (n_samples - 1)
    as_many_as = share * (1 - share) / max(variance, share * (1 - share) / n_spikes)
    return interval(share, as_many_as * (_Z / float(stdtrit(n_samples - 1, 0.975))) ** 2)


def samples_to_show(limit: float) -> int:
    """How many samples without one case put the interval's upper end below `limit`."""
    return math.ceil(_Z**2 * (1 - limit) / limit)
