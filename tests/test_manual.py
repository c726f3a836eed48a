"""The code that the README and the docs show, and the examples in their quick mode."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
RUNNABLE = ["README.md", *(f"docs/{page}.md" for page in ("getting-started", "model", "learning", "switching"))]


@pytest.mark.parametrize("page", RUNNABLE)
def test_a_page_runs_from_top_to_bottom(cli, tmp_path, monkeypatch, page):
    """Python blocks share one namespace. Shell lines run if they are eventsim's own."""
    monkeypatch.chdir(tmp_path)
    blocks, namespace = re.findall(r"^```(python|sh)\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.M | re.S), {}
    assert blocks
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


@pytest.mark.parametrize("example", sorted(path.name for path in (ROOT / "examples").glob("*.py")))
def test_an_example_runs_in_its_quick_mode(tmp_path, monkeypatch, capsys, example):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [example, "--quick"])
    runpy.run_path(str(ROOT / "examples" / example), run_name="__main__")
    assert capsys.readouterr().out or list(tmp_path.iterdir())


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("datasets/*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
