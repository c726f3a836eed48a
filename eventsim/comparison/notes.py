"""What a reader should know before trusting the figures of a sweep."""

from collections.abc import Iterator

from eventsim.comparison.tolerance import Row, Tolerance, percent
from eventsim.data.spikes import Spikes

_SIMULATORS = {"loihi": "brian2-loihi", "xylo": "xylosim"}


def sweep_notes(
    rows: list[Row], reference: Row, on_grid: Row | None, chaotic: list[str], spikes: Spikes, tolerance: Tolerance
) -> Iterator[str]:
    clocked = [row for row in rows if row["dt"]]
    if reference["dt"]:
        yield f"The reference is the clocked run at {reference['dt']:g} ms. The exact run is one more row."
    if chip := clocked[0]["chip"]:
        yield (
            f"The runs on a clock are in the integer arithmetic of {chip.title()}, as the simulator "
            f"{_SIMULATORS[chip]} has it. They are no measurement of a chip."
        )
    if any(any(row["latency_ms"].values()) for row in clocked):
        yield (
            "On the chip a spike takes a step from one population to the next. Spikes are matched with that latency "
            "taken off; those that it moves past the end of a sample are missing."
        )
    if chaotic:
        yield (
            f"The network is recurrent, so in {', '.join(map(repr, chaotic))} one moved spike can change all later "
            "ones. Missing and extra spikes there need not vanish at any step; firing statistics are judged instead."
        )
    if on_grid is not None:
        yield _grid_note(on_grid)
    steps = {row["dt"]: row["roundings"] for row in clocked}
    if too_fine := [f"{dt:g}" for dt in steps if dt < (spikes.resolution or 0) * (1 - 1e-9)]:
        yield (
            f"The data has a resolution of {spikes.resolution:g} ms, so a step of {', '.join(too_fine)} ms cannot "
            "time the input any better, and may look better here than on finer data."
        )
    always = [each for each in clocked[0]["roundings"] if len(steps) > 1 and all(each in r for r in steps.values())]
    if always:
        yield f"At every step, {'; '.join(always)}."
    for dt, roundings in steps.items():
        if own := [each for each in roundings if each not in always]:
            yield f"At {dt:g} ms, {'; '.join(own)}."
    for name in ("decisions", "accuracy"):
        if 0 < (limit := tolerance.limits.get(name, 0)) * len(spikes) < 1 - 1e-9:
            yield f"A change of {percent(limit)} in {name} is less than one sample of these {len(spikes):,}."


def _grid_note(row: Row) -> str:
    if row["missing"] or row["extra"] or row["mean_shift_ms"] or row["decisions_changed"]:
        outcome = (
            f"the backends differ by {row['missing']:,} missing and {row['extra']:,} extra spikes, a mean shift of "
            f"{row['mean_shift_ms']:.3g} ms and {row['decisions_changed']:,} decisions"
        )
    else:
        outcome = f"both backends give the same {row['matched']:,} spikes and the same decisions"
    return (
        f"With the input moved onto the network's own grid of {row['dt']:g} ms, {outcome}. "
        "All other figures are for the raw event times."
    )
