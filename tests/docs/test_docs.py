"""The manual's examples run as written, and its links lead somewhere."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from truefit.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need a cluster or a GPU, or have tests of their own that check their results.
ELSEWHERE = {"dask", "gpu", "pictures", "derivations"}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def commands(page):
    lines = [
        line.removeprefix("uv run ") for block in blocks(page, "sh") for line in block.splitlines()
    ]
    return [shlex.split(line, comments=True) for line in lines if line.startswith("truefit ")]


@pytest.mark.parametrize(
    "page",
    [
        page
        for page in PAGES
        if page.stem not in ELSEWHERE and (blocks(page, "python") or commands(page))
    ],
    ids=lambda page: page.stem,
)
def test_examples(page, tmp_path, monkeypatch, capfd):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {})
    for command in commands(page):
        monkeypatch.setattr(sys, "argv", command)
        with pytest.raises(SystemExit, match="^0$"):
            main()
    assert capfd.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    for path, anchor in re.findall(
        r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")
    ):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            ]
