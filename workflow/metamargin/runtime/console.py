"""Where the workflow's own messages go: among Snakemake's, or to the view of `metamargin run`."""

import sys
from typing import Any

#: Set by `metamargin run`. It has the methods `say(text)` and `watch(plan)`.
view: Any = None


def say(text: str) -> None:
    """Show the user a message."""
    if view:
        view.say(text)
    else:
        print(f"\n{text}\n", file=sys.stderr)
