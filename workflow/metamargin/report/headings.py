"""What headings and captions say of a study's test episodes."""

from metamargin.planning.study import Study


def task_title(study: Study, shot: int | None = None) -> str:
    """Return "5-way 5-shot", or "5-way" without a shot."""
    way = f"{study.settings['way']}-way"
    return way if shot is None else f"{way} {shot}-shot"


def episodes_title(study: Study) -> str:
    """Return the number of test episodes, as in "600 episodes"."""
    return f"{study.settings['test_episodes']:,} episodes"


def seed_count(study: Study) -> int:
    """Return the number of seeds behind each accuracy."""
    return len(study.settings["seeds"])


def spread_is_over_seeds(study: Study) -> bool:
    """Return whether ± is the standard deviation over seeds, and not the 95% interval."""
    return study.settings.get("interval") == "seeds"
