"""The tables of the report, as text."""

from collections.abc import Iterator, Sequence
from typing import Any

from eventsim.comparison.findings import Findings
from eventsim.comparison.tolerance import Row, percent

Table = list[list[str]]
"""Headings, and then rows."""


def summary(found: Findings) -> Table:
    """One line per run, over all populations."""
    counts = ("matched", "missing", "extra", "mean_shift_ms")
    table = [["step ms", "bits", "matched", "missing", "extra", "shift ms", "changed", "accuracy", "tolerance"]]
    first = found.rows[0]
    if found.is_sweep or first["accuracy"] is not None:
        accuracy = _share(first["accuracy_reference"], first["intervals"]["accuracy_reference"])
        step = _run(found, found.reference)[0] if found.reference else ""
        table.append([step, "", _cell(first["matched"] + first["missing"]), "", "", "", "", accuracy, "reference"])
    for row in found.rows:
        changed = _cell(row["decisions_changed"])
        if changed and found.n_samples > 1:
            changed += f": {_share(row['decisions_changed'] / found.n_samples, row['intervals']['decisions_changed'])}"
        accuracy, met = _share(row["accuracy"], row["intervals"]["accuracy"]), "not " * bool(row["breaches"]) + "met"
        table.append([*_run(found, row), *(_cell(row[name]) for name in counts), changed, accuracy, met])
    return _without_empty_columns(table)


def by_population(found: Findings) -> Table:
    """One line per population and run. `alone` is `unmatched` when the population gets the reference's input."""
    table = [["population", "step ms", "bits", "unmatched", "alone", "shift ms", "reference Hz", "Hz"]]
    for name, row, figures in _figures(found):
        shares = (
            _share(each.get("unmatched"), each.get("unmatched_interval"))
            for each in (figures, figures.get("isolated", {}))
        )
        numbers = (_cell(figures[key]) for key in ("mean_shift_ms", "rate_exact_hz", "rate_clocked_hz"))
        table.append([name, *_run(found, row), *shares, *numbers])
    return _without_empty_columns(table)


def distances(found: Findings) -> Table:
    """The other figures of each population and run."""
    counts = ("matched", "missing", "extra")
    others = {
        "van Rossum": "van_rossum", "Victor-Purpura": "victor_purpura",
        "reference CV": "interval_cv_exact", "CV": "interval_cv_clocked",
    }  # fmt: skip
    table = [["population", "step ms", "bits", *counts, "median shift", "90%", "99%", "max", *others]]
    for name, row, figures in _figures(found):
        values = [*map(figures.get, counts), *figures["shift_ms"].values(), *map(figures.get, others.values())]
        table.append([name, *_run(found, row), *map(_cell, values)])
    return _without_empty_columns(table)


def costs(found: Findings) -> Table:
    """Of one inference, but for the wall time of all."""
    names = ("spikes", "synaptic_operations", "neuron_updates", "energy_pj")
    table = [["step ms", "bits", "spikes", "synaptic operations", "neuron updates", "energy pJ", "seconds in all"]]
    for run in _costed_runs(found):
        table.append([*_run(found, run), *(_cell(run["per_inference"][name]) for name in names), _cell(run["seconds"])])
    return _without_empty_columns(table)


def costs_by_population(found: Findings) -> Table:
    """Of one inference."""
    table = [["population", "step ms", "bits", "spikes", "synaptic operations"]]
    for name in found.rows[0]["populations"]:
        for run in _costed_runs(found):
            table.append([name, *_run(found, run), *map(_cell, run["per_inference"]["populations"][name].values())])
    return _without_empty_columns(table)


def saturations(found: Findings) -> Table:
    """How often a chip's limits took something away, in all samples. Empty if they never did."""
    kinds = {"current saturations": "current", "voltage saturations": "voltage", "spikes over the limit": "spikes"}
    rows = [row for row in found.rows if row.get("saturations")]
    lines = [
        [name, *_run(found, row), *(_cell(row["saturations"][name].get(kind)) for kind in kinds.values())]
        for name in (rows[0]["saturations"] if rows else ())
        for row in rows
        if any(row["saturations"][name].values())
    ]
    return [["population", "step ms", "bits", *kinds], *lines] if lines else []


def weights(found: Findings) -> Table:
    """How far the plastic weights end from the reference's, beside how far those have moved. Empty without any."""
    names = ("mean_difference", "largest_difference", "mean_change")
    lines = [
        [each["name"], _run(found, row)[0], *(_cell(each[name]) for name in names)]
        for row in found.rows
        for each in row.get("weights", ())
    ]
    return (
        [["plastic weights", "step ms", "mean difference", "largest", "mean change learned"], *lines] if lines else []
    )


def aligned(table: Table) -> str:
    table = [[cell if cell.isprintable() else repr(cell) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)).rstrip() for row in table)


def _costed_runs(found: Findings) -> list[Row]:
    is_listed = any(row["is_reference"] for row in found.rows)
    return found.rows if is_listed or found.reference is None else [found.reference, *found.rows]


def _figures(found: Findings) -> Iterator[tuple[str, Row, dict[str, Any]]]:
    names = found.firing or found.rows[0]["populations"]
    return ((name, row, row["populations"][name]) for name in names for row in found.rows)


def _run(found: Findings, row: Row) -> tuple[str, str]:
    """Its step and its bits."""
    return f"{row['dt']:g}" if row["dt"] else "exact" * found.is_sweep, _cell(row.get("weight_bits"))


def _cell(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if isinstance(value, int) or value >= 999.5 else f"{value:.3g}"


def _share(fraction: float | None, interval: Sequence[float] | None) -> str:
    if fraction is None:
        return ""
    return percent(fraction) + (" [{:.3g}, {:.3g}]".format(*(100 * end for end in interval)) if interval else "")


def _without_empty_columns(table: Table) -> Table:
    columns = [column for column in zip(*table, strict=True) if any(column[1:])]
    return [list(row) for row in zip(*columns, strict=True)]
