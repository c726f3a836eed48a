"""The result of a comparison, as data, as text and as a page."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from html import escape
from typing import Any

from eventsim._base.atomic import PathLike, atomic
from eventsim.comparison.closeup import Closeup
from eventsim.comparison.verdict import Row, Tolerance, largest_step, logs_verdict, percent, sweep_verdict
from eventsim.io.replacing import check_output

Table = list[list[str]]
"""Headings, and then rows, as text."""


@dataclass(eq=False, repr=False)
class Report:
    """Where two backends, or two logs, part. Of two logs, the first counts as exact and the second as clocked.

    Attributes:
        rows: one plain dictionary per step, with the figures of each population under ``"populations"``.
        chaotic: the populations on or after a cycle, which are judged by statistics.
        exact: the exact backend's ``accuracy``, ``synaptic_operations``, ``neuron_updates`` and ``seconds``.
        on_grid: for a network with a grid, a row at that step with the input moved onto the grid.
        notes: what one should know before trusting the figures.
        settings: all that is needed to repeat the comparison.
    """

    rows: list[Row]
    n_samples: int
    tolerance: Tolerance
    chaotic: list[str]
    notes: list[str]
    settings: dict[str, Any]
    closeup: Callable[[Row, dict[str, Any]], Closeup]
    exact: dict[str, Any] | None = None
    on_grid: Row | None = None
    objection: str | None = None
    """Why agreeing with the reference would mean nothing, if that is so."""

    def __post_init__(self) -> None:
        for row in self.rows:
            row["breaches"] = self.tolerance.breaches(row, self.n_samples, self.chaotic)
            row["meets_tolerance"] = not row["breaches"]

    @property
    def is_sweep(self) -> bool:
        return self.exact is not None

    @property
    def recommended_dt(self) -> float | None:
        """The largest step that meets the tolerance, as does every finer one; None if there is no such step."""
        return largest_step(self.rows) if self.is_sweep and not self.objection else None

    @property
    def passed(self) -> bool:
        """Whether a step is recommended or, of two logs, whether they agree within the tolerance."""
        return self.recommended_dt is not None if self.is_sweep else self.rows[0]["meets_tolerance"]

    @property
    def verdict(self) -> str:
        return " ".join(self.verdict_lines())

    def verdict_lines(self) -> list[str]:
        """The conclusion, and then the reasons for it."""
        if self.objection:
            return ["No step can be recommended.", self.objection]
        lines = (
            sweep_verdict(self.rows, self.tolerance) if self.is_sweep else logs_verdict(self.rows[0], self.tolerance)
        )
        if self.chaotic and "spikes" in self.tolerance.limits:
            lines.append("In recurrent populations the limit on spikes is on firing statistics, not on single spikes.")
        chosen = next((row for row in self.rows if row["dt"] == self.recommended_dt), None) if self.is_sweep else None
        if chosen and chosen["decisions_changed"] and "decisions" not in self.tolerance.limits:
            lines.append(
                f"Decisions were not judged: {chosen['decisions_changed']:,} of {self.n_samples:,} change there."
            )
        return lines

    @property
    def telling_row(self) -> Row | None:
        """The row whose first divergence to show: the finest step that fails, or else the finest with a divergence."""
        diverging = [row for row in self.rows if row["first_divergence"]]
        return min(diverging, key=lambda row: (row["meets_tolerance"], row["dt"]), default=None)

    def divergence_line(self) -> str:
        if (row := self.telling_row) is None:
            return "Every spike has a partner."
        first = row["first_divergence"]
        other = "the clocked run" if self.is_sweep else "the second log"
        return (
            f"First divergence{' at a step of ' + _step(row) + ' ms' if self.is_sweep else ''}: in sample "
            f"{first['sample']}, a spike of neuron {first['neuron']} of {first['population']!r} at "
            f"{first['time_ms']:.3f} ms is {'missing from' if first['kind'] == 'missing' else 'extra in'} {other}."
        )

    def to_dict(self) -> dict[str, Any]:
        """Everything, as plain data that JSON can hold."""
        names = ("verdict", "recommended_dt", "passed", "n_samples", "rows", "exact", "on_grid", "chaotic", "notes")
        return {name: getattr(self, name) for name in names} | {
            "tolerance": self.tolerance.limits,
            "settings": self.settings,
        }

    def to_html(self) -> str:
        """One self-contained page."""
        from eventsim.comparison.page import render

        return render(self)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write `to_html` to `path`. It replaces only an earlier report, unless `overwrite` is set."""
        check_output(path, "report", overwrite)
        page = self.to_html()
        with atomic(path) as partial:
            partial.write_text(page, encoding="utf-8", errors="replace")

    def summary(self) -> Table:
        """One line per step, over all populations."""
        table = [["step ms", "matched", "missing", "extra", "shift ms", "changed", "accuracy", "seconds", "tolerance"]]
        if self.exact is not None:
            accuracy, seconds = self.exact["accuracy"], self.exact["seconds"]
            spikes = self.rows[0]["matched"] + self.rows[0]["missing"]
            table.append(["exact", f"{spikes:,}", "", "", "", "", _share(accuracy), _cell(seconds), ""])
        for row in self.rows:
            counts = (
                _cell(row[name]) for name in ("matched", "missing", "extra", "mean_shift_ms", "decisions_changed")
            )
            met = "met" if row["meets_tolerance"] else "not met"
            table.append([_step(row), *counts, _share(row["accuracy_clocked"]), _cell(row.get("seconds")), met])
        return _without_empty_columns(table)

    def by_population(self) -> Table:
        """One line per population and step. ``alone`` is ``unmatched`` when the population gets the exact input."""
        table = [["population", "step ms", "unmatched", "alone", "shift ms", "exact Hz", "clocked Hz"]]
        for name, row, figures in self._figures():
            alone = figures.get("isolated", {}).get("unmatched")
            numbers = (_cell(figures[key]) for key in ("mean_shift_ms", "rate_exact_hz", "rate_clocked_hz"))
            table.append([name, _step(row), _share(figures["unmatched"]), _share(alone), *numbers])
        return _without_empty_columns(table)

    def distances(self) -> Table:
        """The other figures of each population and step."""
        counts = {"matched": "matched", "missing": "missing", "extra": "extra"}
        others = {
            "van Rossum": "van_rossum", "Victor-Purpura": "victor_purpura",
            "exact CV": "interval_cv_exact", "clocked CV": "interval_cv_clocked",
        }  # fmt: skip
        table = [["population", "step ms", *counts, "median shift", "90%", "99%", "max", *others]]
        for name, row, figures in self._figures():
            values = [
                *map(figures.get, counts.values()),
                *figures["shift_ms"].values(),
                *map(figures.get, others.values()),
            ]
            table.append([name, _step(row), *map(_cell, values)])
        return _without_empty_columns(table)

    def costs(self) -> Table:
        names = ("synaptic_operations", "neuron_updates", "seconds")
        runs = [("exact", self.exact or {}), *((_step(row), row) for row in self.rows)]
        headings = ["step ms", *(name.replace("_", " ") for name in names)]
        return [headings, *([step, *(_cell(run.get(name)) for name in names)] for step, run in runs)]

    def __str__(self) -> str:
        tables = [self.summary()]
        first = next(iter(self.rows[0]["populations"].values()))
        if len(self.rows[0]["populations"]) > 1 or self.chaotic or "isolated" in first:
            tables.append(self.by_population())
        remarks = "\n".join([self.divergence_line(), *self.notes])
        return "\n\n".join([*map(_aligned, tables), remarks, "\n".join(self.verdict_lines())])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        headings, *rows = self.summary()
        lines = [_html_row("th", headings), *(_html_row("td", row) for row in rows)]
        remarks = "".join(f"<li>{escape(note)}</li>" for note in [self.divergence_line(), *self.notes])
        return f"<p><strong>{escape(self.verdict)}</strong></p><table>{''.join(lines)}</table><ul>{remarks}</ul>"

    def _figures(self) -> Iterator[tuple[str, Row, dict[str, Any]]]:
        return ((name, row, row["populations"][name]) for name in self.rows[0]["populations"] for row in self.rows)


def _step(row: Row) -> str:
    return "" if row["dt"] is None else f"{row['dt']:g}"


def _cell(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if isinstance(value, int) or value >= 999.5 else f"{value:.3g}"


def _share(fraction: float | None) -> str:
    return "" if fraction is None else percent(fraction)


def _without_empty_columns(table: Table) -> Table:
    columns = [column for column in zip(*table, strict=True) if any(column[1:])]
    return [list(row) for row in zip(*columns, strict=True)]


def _aligned(table: Table) -> str:
    table = [[cell if cell.isprintable() else repr(cell) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)).rstrip() for row in table)


def _html_row(tag: str, cells: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"
