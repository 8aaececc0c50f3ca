"""A study's CSV files as data frames."""

import os
from pathlib import Path

import pandas as pd

from metamargin.errors import UserError

#: Columns of names, which stay text even where they look like numbers, as a dataset `2024` does.
NAMES = ("dataset", "method", "variant", "loss", "backbone", "code", "data", "class", "predicted")


def results(folder: str | os.PathLike[str]) -> dict[str, pd.DataFrame]:
    """Return each CSV file of a study's folder or of an export, by its name without `.csv`."""
    folder = Path(folder).expanduser()
    if not (folder / "summary.csv").is_file():
        studies = sorted(
            str(path.parent)
            for pattern in ("*/summary.csv", "results/*/summary.csv")
            for path in folder.glob(pattern)
        )
        raise UserError(
            f"{folder} has no summary.csv. Give results/STUDY of a finished study, or an export"
            + (f", such as {studies[0]}." if studies else ".")
        )
    paths = sorted([*folder.glob("*.csv"), *folder.glob("figures/*.csv")])
    frames = {path.relative_to(folder).with_suffix("").as_posix(): _read(path) for path in paths}
    for frame in frames.values():
        if "model" in frame:
            frame["model"] = frame["model"].map(lambda path: _located(path, folder), "ignore")
    return frames


def _read(path: Path) -> pd.DataFrame:
    try:
        frame = pd.read_csv(
            path, dtype=dict.fromkeys(NAMES, str), keep_default_na=False, na_values=[""]
        )
    except ValueError as error:
        raise UserError(f"Cannot read {path} ({error}). Have the study write it again.") from None
    # The apostrophe that keeps a spreadsheet from running text is no part of it.
    return frame.replace(r"^'(?=[=+\-@\t\r])", "", regex=True)


def _located(model: str, folder: Path) -> str:
    """Return a model's whole path, if it lies where the study's folder is. An export has none."""
    paths = (root / model for root in folder.resolve().parents[1:3])
    return next((str(path) for path in paths if path.is_file()), model)
