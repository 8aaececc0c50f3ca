"""Each stage of the workflow, from its command line to the function that does the work.

Imports are late, so that a stage that needs no torch starts at once.
"""

import os
import shutil
from argparse import Namespace
from pathlib import Path

from metamargin.datasets import BENCHMARKS, LAYOUTS
from metamargin.errors import UserError
from metamargin.planning.cells import remove_reports
from metamargin.storage.files import write_record, write_text

CHECKPOINT_SECONDS = 60


def download(job: Namespace) -> None:
    from metamargin.data.download import download

    for file in job.spec["files"]:
        urls = [f"{mirror.rstrip('/')}/{file['name']}" for mirror in job.spec["mirrors"]]
        try:
            destination = job.output.parent / file["name"]
            download(urls, destination, sha256=file.get("sha256"), size=file.get("bytes"))
        except UserError as error:
            raise UserError(
                f"{error}\nTo use a copy that you have, set `datasets.{job.spec['name']}.source` "
                "to its folder or archive. The study `demo` needs no download."
            ) from error
    write_text(job.output, "")


def prepare(job: Namespace) -> None:
    spec, folder = job.spec, job.output.parent
    if not spec["sources"]:
        BENCHMARKS[spec["layout"]].draw(folder, spec["store_size"])
    else:
        from metamargin.data.prepare import prepare

        spec["layout"] = LAYOUTS[spec["layout"]]
        prepare([Path(each) for each in spec.pop("sources")], folder, threads=job.threads, **spec)
    write_text(job.output, "")


def split(job: Namespace) -> None:
    from metamargin.data.splits import Images, write_split

    write_split(job.output, [Images(**it | {"layout": LAYOUTS[it["layout"]]}) for it in job.spec])


def episodes(job: Namespace) -> None:
    from metamargin.data.episodes import Episodes, EpisodeSpec
    from metamargin.data.splits import Split

    spec = job.spec
    drawn = Episodes.draw(
        Split.open(Path(spec["split"])), spec["part"], EpisodeSpec(*spec["shape"]), spec["count"]
    )
    drawn.save(job.output)


def backbone(job: Namespace) -> None:
    from metamargin.backbones.pretrained import fetch

    fetch(job.spec["name"], Path(job.spec["weights"]))
    write_text(job.output, "")


def train(job: Namespace) -> None:
    from metamargin.run import Run
    from metamargin.training.job import train

    train(
        Run(**job.spec["run"]),
        job.spec["budgets"],
        split=Path(job.spec["split"]),
        validation=job.spec["validation"] and Path(job.spec["validation"]),
        output=job.output,
        device=job.device,
        threads=job.threads,
        gpu_mb=job.gpu_mb,
        checkpoint_seconds=float(os.getenv("METAMARGIN_CHECKPOINT_SECONDS", CHECKPOINT_SECONDS)),
    )


def evaluate(job: Namespace) -> None:
    from metamargin.data.episodes import Episodes
    from metamargin.data.splits import Split
    from metamargin.evaluation.job import evaluate
    from metamargin.runtime import devices

    evaluate(
        Path(job.spec["model"]),
        Split.open(Path(job.spec["split"])),
        Episodes.load(Path(job.spec["validation"])),
        Episodes.load(Path(job.spec["test"])),
        job.spec["options"],
        devices.start(job.device, job.threads, job.gpu_mb),
        job.output,
    )


def measure(job: Namespace) -> None:
    from metamargin.data.episodes import Episodes
    from metamargin.data.splits import Split
    from metamargin.runtime import devices
    from metamargin.theory.job import measure

    measure(
        job.spec["models"],
        Split.open(Path(job.spec["split"])),
        Episodes.load(Path(job.spec["test"])),
        devices.start(job.device, job.threads, job.gpu_mb),
        job.output,
        **job.spec["how"],
    )


def record(job: Namespace) -> None:
    """The study has changed, so its reports go: none may outlive the settings that it shows."""
    remove_reports(job.output.parent)
    write_record(job.output, "study", job.spec)


def report(job: Namespace) -> None:
    from metamargin.planning.study import Study
    from metamargin.report.outputs import PARTIAL, write

    study = Study.read(Path(job.spec["study"]))
    name = job.output.relative_to(study.folder).as_posix()
    if name.startswith("alignments/"):
        from metamargin.runtime import devices

        devices.start("cpu", job.threads)
    write(study, name, Path(study.folder))
    if name == "tables.tex":
        shutil.rmtree(Path(study.folder, PARTIAL), ignore_errors=True)  # now out of date


_IN_ORDER = (download, prepare, split, episodes, backbone, train, evaluate, measure, record, report)
STAGES = {stage.__name__: stage for stage in _IN_ORDER}
