"""The jobs that download a dataset, prepare its store and split its classes."""

from contextlib import suppress
from pathlib import Path

from metamargin.data.content_hash import content_digest
from metamargin.data.store_check import IMAGES, INDEX
from metamargin.errors import UserError
from metamargin.planning.datasets import Download, ImageSet, Splitting
from metamargin.storage.files import write_text


def download(job: Download) -> None:
    """Fetch each of a dataset's files that is not here yet."""
    from metamargin.data.download import download

    try:
        download(job.mirrors, job.settings["files"], Path(job.folder))
    except UserError as error:
        raise UserError(
            f"{error}\nTo use a copy that you have, set `datasets.{job.name}.source` "
            "to its folder or archive. The study `demo` needs no download."
        ) from error
    write_text(Path(job.path), "")


def prepare(job: ImageSet, threads: int) -> None:
    """Decode a dataset's images into its store."""
    is_new = not Path(job.folder, INDEX).exists()
    job.prepare(Path(job.folder), threads)
    if is_new and job.sources and not job.download:
        _refuse_if_changed(job)
    write_text(Path(job.path), "")


def _refuse_if_changed(job: ImageSet) -> None:
    """A store is named by its source as it was planned, so it must not hold anything else."""
    with suppress(UserError):
        if content_digest([*map(Path, job.sources)], job.rules) == job.content:
            return
    for name in (INDEX, IMAGES):
        Path(job.folder, name).unlink(missing_ok=True)
    raise UserError(
        f"datasets.{job.name}.source has changed since the study started. Run the same command "
        "again, which reads it as it is now."
    )


def split(job: Splitting) -> None:
    """Divide a dataset's classes into training, validation and test classes."""
    from metamargin.data.splits import Images, write_split

    sets = []
    for images in job.image_sets:
        revision = images.download.settings.get("revision") if images.download else None
        sets.append(Images(images.name, images.rules, images.folder, images.split, revision))
    write_split(Path(job.path), sets)


def why_unreachable(job: Download) -> str | None:
    """Return why no mirror of a download can be reached, or None if one can.

    It fetches no file, and takes at most ten seconds.
    """
    from metamargin.data.download import unreachable

    failures = unreachable(job.mirrors, job.settings["files"][0]["name"])
    reasons = " ".join(f"{mirror} {failure}." for mirror, failure in failures.items())
    return reasons if len(failures) == len(set(job.mirrors)) else None
