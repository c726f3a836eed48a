"""The result of a comparison, as data, as text and as a page."""

from html import escape
from typing import Any

from eventsim._base.atomic import PathLike, atomic
from eventsim.comparison import tables
from eventsim.comparison.findings import Findings
from eventsim.io.replacing import check_output

_PLAIN = (
    "verdict", "recommended_dt", "recommended_bits", "passed", "n_samples", "reference_dt", "reference", "rows",
    "exact", "on_grid", "chaotic", "misfits", "notes", "model", "settings",
)  # fmt: skip


class Report(Findings):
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

    def to_dict(self) -> dict[str, Any]:
        """Everything, as plain data that JSON can hold."""
        return {name: getattr(self, name) for name in _PLAIN} | {"tolerance": self.tolerance.limits}

    def to_html(self) -> str:
        """One self-contained page."""
        from eventsim.comparison.page import render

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
        first = next(iter(self.rows[0]["populations"].values()))
        has_layers = len(self.rows[0]["populations"]) > 1
        parts = [
            "\n".join(f"{name}: {fact}" for name, fact in self.model.items()),
            tables.aligned(tables.summary(self)),
        ]
        if has_layers or self.chaotic or "isolated" in first:
            parts.append(tables.aligned(tables.by_population(self)))
        parts.append(tables.aligned(tables.weights(self)))
        if self.is_sweep:
            parts.append("In one inference:\n" + tables.aligned(tables.costs(self)))
            parts.append(tables.aligned(tables.costs_by_population(self)) if has_layers else "")
        if self.settings.get("chip"):
            parts.append(tables.aligned(tables.saturations(self)) or "No saturations in any run.")
        key = ["In brackets are 95% intervals."] * (self.n_samples > 1)
        parts += ["\n".join([*key, self.divergence_line(), *self.notes]), "\n".join(self.verdict_lines())]
        return "\n\n".join(filter(None, parts))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        headings, *rows = tables.summary(self)
        lines = [_html_row("th", headings), *(_html_row("td", row) for row in rows)]
        remarks = "".join(f"<li>{escape(note)}</li>" for note in [self.divergence_line(), *self.notes])
        return f"<p><strong>{escape(self.verdict)}</strong></p><table>{''.join(lines)}</table><ul>{remarks}</ul>"


def _html_row(tag: str, cells: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"
