"""What headings and captions say of a study's test episodes."""

from metamargin.planning.study import Study


def task_title(study: Study, shot: int | None = None) -> str:
    """Return "5-way 5-shot", or "5-way" without a shot."""
    way = study.cells[0].row.protocol.title
    return way if shot is None else f"{way} {shot}-shot"


def episodes_title(study: Study) -> str:
    """Return the number of test episodes, as in "600 episodes"."""
    return f"{study.cells[0].row.test_episodes:,} episodes"
