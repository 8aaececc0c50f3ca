"""What headings and captions say of a study's test episodes and losses."""

from dataclasses import replace

from metamargin.planning.cells import Cell
from metamargin.planning.study import Study
from metamargin.report.contests import BASELINE
from metamargin.wording import count


def task_title(study: Study, shot: int | None = None) -> str:
    """Return "5-way 5-shot", or "5-way" without a shot."""
    protocol = study.cells[0].row.protocol
    if shot is None:
        return protocol.title
    if "shot" in protocol.ignores and len({cell.shot for cell in study.cells}) > 1:
        return f"trained at {count(shot, 'shot')}"
    return replace(protocol, shot=shot).task_title


def shots_title(study: Study) -> str:
    """Return the heading of a column of shots."""
    return "Training shots" if "shot" in study.cells[0].row.protocol.ignores else "Shots"


def loss_titles(study: Study, cell: Cell) -> list[str]:
    """Return a cell's loss, unless it is the study's only one and goes without saying."""
    is_plain = study.losses == [BASELINE] or (len(study.losses) == 1 and not study.trains)
    return [] if is_plain else [cell.loss_info.title]


def episodes_title(study: Study) -> str:
    """Return what an accuracy is the mean of, as in "600 episodes"."""
    row = study.cells[0].row
    return "test images" if row.protocol.by_image else f"{row.test_episodes:,} episodes"
