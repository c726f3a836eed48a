"""An mkdocs hook that gives the examples, the data sets' notes and the changelog pages of their own in the site.

The manual links to them by relative paths, which then work both in the repository and in the site.
"""

import os
import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent
FOLDERS = {"examples": "*.py", "datasets": "*.md", "benchmarks": "**/*.py"}
SINGLE_FILES = ("CHANGELOG.md", "LICENSE", "README.md")

_RELATIVE_LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+")


def page_of(path: Path) -> str:
    """Where a file or folder of the repository lies in the site."""
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    name = path.relative_to(ROOT).as_posix() + "/index" * path.is_dir()
    return f"repository/{name.removesuffix('.md')}.md"


def relinked(markdown: str, source: Path) -> str:
    """The text of `source`, with each relative link leading to its target's page."""
    here = Path(page_of(source)).parent

    def relink(link: re.Match[str]) -> str:
        target = (source.parent / link[0]).resolve()
        return Path(os.path.relpath(page_of(target), here)).as_posix() if target.exists() else link[0]

    return _RELATIVE_LINK.sub(relink, markdown)


def on_files(files: Files, config: Any) -> Files:
    pages, shown = {}, [ROOT / name for name in SINGLE_FILES]
    for folder, pattern in FOLDERS.items():
        names = [path.relative_to(ROOT / folder).as_posix() for path in sorted((ROOT / folder).glob(pattern))]
        entries = "".join(f"- [{name}]({name.removesuffix('.md')}.md)\n" for name in names)
        pages[ROOT / folder] = f"# {folder}\n\n{entries}"
        shown += [ROOT / folder / name for name in names]
    for path in shown:
        text = path.read_text("utf-8")
        pages[path] = relinked(text, path) if path.suffix == ".md" else f"# {path.name}\n\n````\n{text}````\n"
    for path, text in pages.items():
        files.append(File.generated(config, page_of(path), content=text))
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    return markdown if page.file.generated_by else relinked(markdown, DOCS / page.file.src_uri)
