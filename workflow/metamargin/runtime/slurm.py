"""Stand-ins for SLURM's commands, without which Snakemake could wait for a job for ever.

Its executor forgets every job when a query fails, and counts a job as active if it was preempted
without requeueing, or has left the queue. Where jobs leave the queue soon it asks `sacct`, which a
cluster without accounts cannot answer.

So `sbatch` records each job, and the executor's query to `squeue` or `sacct` is answered from the
queue and that record. A preempted job is called cancelled, which Snakemake retries. One that has
left is called unknown, which it retries if the output is missing.

The stand-ins run this file as a script, so it imports only the standard library.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

#: Seconds for a query. The executor gives up after 60.
PATIENCE = 55
#: The arguments that tell the executor's queries from any other.
QUERIES = {"--format=%i|%T", "--format=JobIdRaw,State"}


def filter_queue(folder: Path) -> None:
    """Write the stand-ins into `folder`, and put that first on this process's PATH."""
    folder = folder.absolute()
    others = _path_without(str(folder))
    found = {name: shutil.which(name, path=others) for name in ("sbatch", "squeue", "sacct")}
    real = {name: path for name, path in found.items() if path}
    if "squeue" not in real:
        return
    folder.mkdir(parents=True, exist_ok=True)
    for name, path in real.items():
        command = [sys.executable, "-IS", __file__, str(folder), real["squeue"], path]
        temporary = folder / f".{name}.{os.getpid()}"
        temporary.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        temporary.chmod(0o755)
        temporary.replace(folder / name)
    os.environ["PATH"] = f"{folder}{os.pathsep}{others}"


def states(squeue: str, record: Path) -> dict[str, str]:
    """Return the state of each job in a workflow's record, or of none if SLURM does not answer."""
    # Read before the queue, which may not yet show a job that is submitted meanwhile.
    answers = record.read_text(errors="replace") if record.exists() else ""
    # These variables, like a hidden partition, would leave live jobs out of the answer.
    environment = {key: text for key, text in os.environ.items() if not key.startswith("SQUEUE_")}
    query = [squeue, "--format=%i|%T", "--states=all", "--all", "--noheader", "--name", record.stem]
    queued: dict[str, str] = {}
    deadline = time.monotonic() + PATIENCE
    for cluster in {"", *re.findall(r"^\d+;(\S+)$", answers, re.M)}:
        command = [*query, f"--clusters={cluster}"] if cluster else query
        try:
            seconds = deadline - time.monotonic()
            lines = subprocess.check_output(command, env=environment, text=True, timeout=seconds)
        except (OSError, subprocess.SubprocessError):
            return {}
        queued.update(re.findall(r"(\S+)\|(\w+)", lines.replace("|PREEMPTED", "|CANCELLED")))
    present = {number.partition("_")[0] for number in queued}  # an array's tasks are NUMBER_TASK
    return dict.fromkeys({*re.findall(r"\d+", answers)} - present, "UNKNOWN") | queued


def _path_without(folder: str) -> str:
    return os.pathsep.join(entry for entry in os.get_exec_path() if entry != folder)


def _stand_in(folder: str, squeue: str, real: str, *arguments: str) -> int:
    def record(flag: str) -> Path:
        return Path(folder, f"{arguments[arguments.index(flag) + 1]}.jobs")

    # Neither a site's own wrapper nor a submitted job is to meet the stand-ins.
    os.environ["PATH"] = _path_without(folder)
    if QUERIES.intersection(arguments) and "--name" in arguments:
        for number, state in states(squeue, record("--name")).items():
            print(f"{number}|{state}")
        return 0
    if not {"--parsable", "--job-name"}.issubset(arguments):
        os.execv(real, [real, *arguments])
    done = subprocess.run([real, *arguments], stdout=subprocess.PIPE, check=False)
    # The job is in the queue by now, so its number must reach Snakemake even if the disk is full.
    with suppress(OSError), record("--job-name").open("ab") as file:
        file.write(done.stdout + b"\n")
    sys.stdout.buffer.write(done.stdout)
    return done.returncode


if __name__ == "__main__":
    sys.exit(_stand_in(*sys.argv[1:]))
