"""The report as one HTML page that loads nothing and runs no script."""

import base64
import io
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from matplotlib.figure import Figure

from eventsim._base.version import __version__
from eventsim.comparison import figures, tables
from eventsim.comparison.findings import Findings


def render(report: Findings) -> str:
    drawn = {}
    if report.is_sweep:
        drawn = {"error": figures.error_against_step(report), "cost": figures.cost_against_error(report)}
    if (row := report.telling_row) is not None:
        drawn["divergence"] = figures.divergence(report, row)
    template = files("eventsim.comparison").joinpath("report.html.jinja").read_text(encoding="utf-8")
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    pictures = {name: _embedded(figure) for name, figure in drawn.items()}
    return environment.from_string(template).render(
        report=report, tables=tables, pictures=pictures, version=__version__
    )


def _embedded(figure: Figure) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=170, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
