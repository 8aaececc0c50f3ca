"""Reading the project's own pages."""

from metamargin.runtime.project import ROOT


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def section(page, heading):
    return read(page).split(f"\n## {heading}\n")[1].split("\n## ")[0]
