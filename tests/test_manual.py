"""The code that the README and the docs show."""

import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
PAGES = ("getting-started", "model", "plasticity", "learning", "pictures", "large-jobs", "file-format", "exactness")
PAGES += ("comparing", "chips", "equations", "retraining", "pynn")


@pytest.fixture
def run_page(cli, tmp_path, monkeypatch):
    """Run a page's Python blocks in one namespace, which is returned, and those shell lines that are eventsim's own."""
    monkeypatch.chdir(tmp_path)

    def run(page):
        blocks, namespace = re.findall(r"^```(python|sh)\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.M | re.S), {}
        for language, code in blocks:
            if language == "python":
                exec(compile(code, page, "exec"), namespace)
                continue
            for program, *arguments in filter(None, (shlex.split(line, comments=True) for line in code.splitlines())):
                if program == "eventsim":
                    result = cli(*arguments)
                    assert result.status == 0, result.err
                elif program == "cd" and Path(arguments[0]).is_dir():
                    monkeypatch.chdir(arguments[0])
        assert blocks
        return namespace

    return run


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{page}.md" for page in PAGES)])
def test_a_page_runs_from_top_to_bottom(run_page, page):
    run_page(page)


def test_the_ported_models_give_what_their_originals_do(run_page):
    found = run_page("docs/switching.md")
    assert found["rate"] == pytest.approx(5.7, abs=0.6)  # Brian2's; it varies from one drawn network to the next
    brian2_times = [14.057, 33.207, 54.453, 78.386]  # Brian2 2.9
    np.testing.assert_allclose(found["adapted"].times, brian2_times, rtol=0, atol=0.002)
    nest_times = [12.030715733246, 53.225847558989, 82.951761206797]  # NEST 3.10
    np.testing.assert_allclose(found["fired"].times, nest_times, rtol=0, atol=1e-9)


def test_the_picture_of_exactness_shows_bounds_that_hold(tmp_path):
    headroom, crossing, miss = runpy.run_path(str(ROOT / "docs" / "draw_exactness.py"))["draw"](tmp_path / "a.png")
    voltage, bound = (line.get_ydata() for line in headroom.lines[:2])
    assert (voltage <= bound).all()
    assert voltage.max() < 1 < bound.max()
    for ax, fires in ((crossing, True), (miss, False)):
        (times, voltage), (stops, heights) = (line.get_data() for line in ax.lines[:2])
        assert (voltage.max() > 1) == fires
        assert (voltage[times < stops[-1]] < 1).all()
        assert (heights[-1] == pytest.approx(1, abs=1e-9)) == fires


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("datasets/*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
