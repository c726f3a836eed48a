"""What a comparison found and what follows from it, as data and as text."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from html import escape
from typing import Any, NamedTuple

from eventsim._base.atomic import PathLike, atomic
from eventsim.comparison.measures.tally import samples_to_show
from eventsim.comparison.report import tables
from eventsim.comparison.report.tolerance import Row, Tolerance, percent
from eventsim.comparison.report.verdict import Choice, logs_verdict, setting_of, sweep_verdict
from eventsim.data.log import Log
from eventsim.io.replacing import check_output

_PLAIN = (
    "verdict", "recommended_dt", "recommended_bits", "passed", "n_samples", "reference_dt", "reference", "rows",
    "exact", "on_grid", "chaotic", "misfits", "notes", "model", "settings",
)  # fmt: skip
_RASTER_MS = 400.0


class Closeup(NamedTuple):
    """Both logs of the sample around a divergence, and the threshold of the neuron if they hold its voltage."""

    logs: tuple[Log, Log]
    shown: tuple[float, float]
    threshold: float | None = None


def range_around(time: float, duration: float) -> tuple[float, float]:
    start = max(min(time - _RASTER_MS / 2, duration - _RASTER_MS), 0.0)
    return start, min(start + _RASTER_MS, duration)


@dataclass(eq=False, repr=False)
class Report:
    """Where the runs of a model, or two logs, part. `compare` and `compare_logs` make it; print it for a summary.

    Attributes:
        rows: one plain dictionary for each step and number of bits, with the figures of each population under
            `"populations"`. If the reference is a clock, the last row is the exact run, whose `"dt"` is None.
        verdict: the conclusion, and the reasons for it.
        passed: whether a step is recommended or, of two logs, whether they agree.
        recommended_dt: the coarsest step in ms that can be trusted to meet the tolerance, or None.
        recommended_bits: the fewest bits that do so at that step, or None.
        reference: the reference run's `dt`, `accuracy` and costs.
        n_samples: how many were compared.
        tolerance: what was asked for.
        chaotic: the populations on or after a cycle, which are judged by statistics.
        on_grid: for a network with a grid, the exact run against that step, with the input moved onto the grid.
        objection: why the runs allow no recommendation, if that is so.
        misfits: what the chip has no room for.
        model: a description of the network.
        notes: what one should know before trusting the figures.
        closeup: a function that gives both logs around a divergence, for the page.
        settings: all that is needed to repeat the comparison.

    Example:
        >>> spikes = es.generate.poisson(5, 10, 20.0, 100.0, seed=0)
        >>> report = es.compare_logs(spikes, spikes)
        >>> report.passed, report.rows[0]["missing"]
        (True, 0)
    """

    rows: list[Row]
    n_samples: int
    tolerance: Tolerance
    chaotic: list[str]
    notes: list[str]
    settings: dict[str, Any]
    closeup: Callable[[Row, dict[str, Any]], Closeup]
    reference: dict[str, Any] | None = None
    on_grid: Row | None = None
    objection: str | None = None
    model: dict[str, str] = field(default_factory=dict)
    misfits: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        for row in self.rows:
            row["breaches"] = self.tolerance.breaches(row, self.n_samples, self.chaotic)
            row["meets_tolerance"] = not row["breaches"]

    @property
    def is_sweep(self) -> bool:
        """Whether a model was run, and not two logs compared."""
        return self.reference is not None

    @property
    def reference_dt(self) -> float | None:
        """The step of the reference in ms; None for the exact run."""
        return self.reference["dt"] if self.reference else None

    @property
    def exact(self) -> dict[str, Any] | None:
        """The exact run's `accuracy` and costs: the reference, or else the last row."""
        return self.rows[-1] if self.reference_dt else self.reference

    @property
    def clocked_rows(self) -> list[Row]:
        """The rows without that of the exact run."""
        return self.rows[:-1] if self.reference_dt else self.rows

    @property
    def firing(self) -> list[str]:
        """The populations that fire in any run."""
        figures = [(name, each) for row in self.rows for name, each in row["populations"].items()]
        return list(dict.fromkeys(name for name, each in figures if each["spikes_exact"] or each["spikes_clocked"]))

    @property
    def recommended(self) -> Row | None:
        """The row of the coarsest step, and then the fewest bits, that can be trusted to meet the tolerance."""
        if not self.is_sweep or self.objection or self.misfits:
            return None
        return Choice(self.clocked_rows, self.reference_dt).row

    @property
    def recommended_dt(self) -> float | None:
        """The step of that row in ms; None if there is none."""
        return row["dt"] if (row := self.recommended) else None

    @property
    def recommended_bits(self) -> int | None:
        """The bits of that row's weights; None if there is none, or no bits were tried."""
        return row["weight_bits"] if (row := self.recommended) else None

    @property
    def passed(self) -> bool:
        """Whether a step is recommended or, of two logs, whether they agree within the tolerance."""
        return self.recommended is not None if self.is_sweep else self.rows[0]["meets_tolerance"]

    @property
    def verdict(self) -> str:
        """The conclusion and the reasons for it."""
        return " ".join(self.verdict_lines())

    def verdict_lines(self) -> list[str]:
        """The conclusion, and then the reasons for it."""
        if not self.is_sweep:
            return [*logs_verdict(self.rows[0], self.tolerance), *self._reservations(self.rows[0])]
        misfit = [f"The network does not fit the chip: {'; '.join(self.misfits)}."] if self.misfits else []
        if self.objection:
            return ["No step can be recommended.", self.objection, *misfit]
        first, *reasons = sweep_verdict(self.clocked_rows, self.reference_dt, self.tolerance)
        if misfit:
            return ["No step can be recommended.", *misfit, f"If it did: {first[0].lower()}{first[1:]}", *reasons]
        return [first, *reasons, *self._reservations(self.recommended), *self._remedy()]

    @property
    def telling_row(self) -> Row | None:
        """The row whose first divergence to show: of those that fail, or else of all, the nearest to the reference."""

        def remoteness(row: Row) -> tuple[Any, ...]:
            step = abs((row["dt"] or 0) - (self.reference_dt or 0))
            return row["meets_tolerance"], row["dt"] is None, step, -(row.get("weight_bits") or 0)

        return min((row for row in self.rows if row["first_divergence"]), key=remoteness, default=None)

    def divergence_line(self) -> str:
        """The first spike without a partner, in words."""
        if (row := self.telling_row) is None:
            return "Every spike has a partner."
        first, where, other = row["first_divergence"], "", "the second log"
        if self.is_sweep:
            where, other = (f" at a step of {setting_of(row)}", "that run") if row["dt"] else ("", "the exact run")
        return (
            f"First divergence{where}: in sample {first['sample']}, a spike of neuron {first['neuron']} of "
            f"{first['population']!r} at {first['time_ms']:.3f} ms is "
            f"{'missing from' if first['kind'] == 'missing' else 'extra in'} {other}."
        )

    def to_dict(self) -> dict[str, Any]:
        """Everything, as plain data that JSON can hold."""
        return {name: getattr(self, name) for name in _PLAIN} | {"tolerance": self.tolerance.limits}

    def to_html(self) -> str:
        """One self-contained page."""
        from eventsim.comparison.report.page import render

        return render(self)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the page of `to_html`.

        Args:
            path: the file.
            overwrite: replace any file. By default only an earlier report is replaced.
        """
        check_output(path, "report", overwrite)
        page = self.to_html()
        with atomic(path) as partial:
            partial.write_text(page, encoding="utf-8", errors="replace")

    def __str__(self) -> str:
        first, *others = self.rows[0]["populations"].values()
        parts = [
            "\n".join(f"{name}: {fact}" for name, fact in self.model.items()),
            tables.aligned(tables.summary(self)),
            (others or self.chaotic or "isolated" in first) and tables.aligned(tables.by_population(self)),
            tables.aligned(tables.weights(self)),
            self.is_sweep and "In one inference:\n" + tables.aligned(tables.costs(self)),
            self.is_sweep and others and tables.aligned(tables.costs_by_population(self)),
            self.settings.get("chip") and (tables.aligned(tables.saturations(self)) or "No saturations in any run."),
            "\n".join(
                ["In brackets are 95% intervals."] * (self.n_samples > 1) + [self.divergence_line(), *self.notes]
            ),
            "\n".join(self.verdict_lines()),
        ]
        return "\n\n".join(str(part) for part in parts if part)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        rows = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in tables.summary(self))
        table = "".join(f"<tr>{row if k else row.replace('td>', 'th>')}</tr>" for k, row in enumerate(rows))
        remarks = "".join(f"<li>{escape(note)}</li>" for note in [self.divergence_line(), *self.notes])
        return f"<p><strong>{escape(self.verdict)}</strong></p><table>{table}</table><ul>{remarks}</ul>"

    def _remedy(self) -> Iterator[str]:
        """If no setting will do, how to retrain for the finest step and the most bits that were tried."""
        if self.recommended or not self.settings.get("can_retrain"):
            return
        row = min(self.clocked_rows, key=lambda row: (row["dt"], -(row["weight_bits"] or 0)))
        target = {"--dt": f"{row['dt']:g}", "--weight-bits": row["weight_bits"], "--chip": row["chip"]}
        flags = " ".join(f"{flag} {value}" for flag, value in target.items() if value)
        command = self.settings.get("retrain", "eventsim retrain MODEL TRAINING_DATA")
        yield f"To retrain the model for such a target: {command} {flags} -o retrained.h5"

    def _reservations(self, row: Row | None) -> Iterator[str]:
        """What a reader could wrongly take from the conclusion about this row."""
        limits = self.tolerance.limits
        if self.chaotic and "spikes" in limits:
            yield "In recurrent populations the limit on spikes is on firing statistics, not on single spikes."
        if row is None or row["breaches"] or row.get("is_reference"):
            return
        if row["decisions_changed"] and "decisions" not in limits:
            yield f"Decisions were not judged: {row['decisions_changed']:,} of {self.n_samples:,} change there."
        for name, figures in row["populations"].items():
            gap = figures["mean_interval_ms"]
            if gap and name not in self.chaotic and gap < min(row["window_ms"], 10 * figures["mean_shift_ms"]):
                yield (
                    f"The neurons of {name!r} fire every {gap:.3g} ms, so their spikes may have found partners by "
                    "chance. This shows only that their rates agree; for their timing give a smaller `window`."
                )
        if not self.is_sweep:
            return
        if self.n_samples == 1:
            yield "This holds for the one sample that was run, and says nothing of others."
        elif 0 < limits.get("decisions", 0) < (most := row["intervals"]["decisions_changed"][1]):
            yield (
                f"On other samples up to {percent(most)} of the decisions may change; it takes at least "
                f"{samples_to_show(limits['decisions']):,} samples to show {percent(limits['decisions'])}."
            )
