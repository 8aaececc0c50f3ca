"""Having Snakemake retry the SLURM jobs that it would else wait for for ever.

Its executor counts a job as active if it was preempted without requeueing, or has left the queue.
So it reads the queue through a filter, which calls the first cancelled and the second unknown.
Snakemake retries a cancelled job, and an unknown one whose output is missing.
"""

import os
import shlex
import shutil
from pathlib import Path

from metamargin.storage.files import atomic

# Of two lines for one job, the executor believes the later. The last argument names the workflow.
FILTER = """#!/bin/sh
case "$*" in *"%i|%T"*) ;; *) exec {squeue} "$@" ;; esac
queue=$({squeue} "$@") || exit
for name; do seen="$0.$name"; done
touch "$seen"
printf '%s\\n' "$queue" | cut -d '|' -f 1 | sort -u -o "$seen" - "$seen"
sed -n 's/..*/&|UNKNOWN/p' "$seen"
printf '%s\\n' "$queue" | sed 's/|PREEMPTED$/|CANCELLED/'
"""


def filter_queue(folder: Path) -> None:
    """Write the filter into `folder`, and put that first on this process's PATH."""
    path, squeue = folder.absolute() / "squeue", shutil.which("squeue")
    if squeue and Path(squeue) != path:
        with atomic(path) as temporary:
            temporary.write_text(FILTER.format(squeue=shlex.quote(squeue)))
            temporary.chmod(0o755)
        os.environ["PATH"] = f"{path.parent}{os.pathsep}{os.environ['PATH']}"
