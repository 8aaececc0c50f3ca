"""The jobs that download a dataset, prepare its store, split it and read its class names."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from metamargin import datasets
from metamargin.data import class_names
from metamargin.data.content_hash import content_digest
from metamargin.data.store_check import IMAGES, INDEX
from metamargin.errors import UserError
from metamargin.planning.datasets import Dataset, Download, ImageSet, Splitting
from metamargin.planning.jobs import ClassTexts
from metamargin.storage.files import write_text

if TYPE_CHECKING:
    from metamargin.data.splits import Split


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
    from metamargin.data.image_split import write_image_split
    from metamargin.data.splits import Images, write_split

    sets = []
    for images in job.image_sets:
        revision = images.download.settings.get("revision") if images.download else None
        sets.append(Images(images.name, images.rules, images.folder, images.split, revision))
    if job.dataset.by_image:
        write_image_split(Path(job.path), sets[0])
    else:
        write_split(Path(job.path), sets)


def embed_class_names(job: ClassTexts) -> None:
    """Have a backbone's text half read the names of a dataset's validation and test classes."""
    from metamargin.backbones import pretrained, texts
    from metamargin.data.splits import Split

    pretrained.restore_fetched(job.backbone.name)
    texts.text_half(job.backbone.name)  # its refusal says more than one of the names would
    names = names_in_words(job.dataset, Split.open(Path(job.dataset.split)))
    prompts = job.dataset.prompts or class_names.USUAL_PROMPTS
    texts.embed_names(job.backbone.name, names, prompts).save(Path(job.path))


def names_in_words(dataset: Dataset, split: "Split") -> dict[str, str]:
    """Return the name of each validation and test class, as a prompt takes it."""
    tested = split.subsets["test"]
    key = f"datasets.{tested.source}.class_names"
    class_names.check_given(dataset.class_names, [*tested.store.classes], key)
    given = datasets.class_names(split.facts[-1]["layout"], dataset.class_names)
    classes = {*split.subsets["validation"].classes, *tested.classes}
    return class_names.in_words(sorted(classes), given, f"Give it one under {key}.")


def why_unreachable(job: Download) -> str | None:
    """Return why no mirror of a download can be reached, or None if one can.

    It fetches no file, and takes at most ten seconds.
    """
    from metamargin.data.download import unreachable

    failures = unreachable(job.mirrors, job.settings["files"][0]["name"])
    reasons = " ".join(f"{mirror} {failure}." for mirror, failure in failures.items())
    return reasons if len(failures) == len(set(job.mirrors)) else None
