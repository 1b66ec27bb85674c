"""The examples in the docs run, with their assertions. FASTREG_DRAW=1 also redraws the pictures."""

import os
import re
import runpy

import matplotlib.pyplot as plt
import pytest
from problems import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_and_links(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(), {"__name__": "docs"}
    for code, picture in re.findall(
        r"```python\n(.*?)```\n(?:\n!\[.*?\]\((.*?)\))?", text, re.DOTALL
    ):
        exec(compile(code, page.name, "exec"), names)
        if picture and os.environ.get("FASTREG_DRAW"):
            plt.savefig(page.parent / picture, dpi=90)
        plt.close("all")
    for link in re.findall(r"\]\(([^)#:]+)[)#]", text):
        assert (page.parent / link).exists()


def test_the_demonstration(capsys):
    runpy.run_module("fastreg", run_name="__main__")
    assert "10 of the 10 true ones" in capsys.readouterr().out
