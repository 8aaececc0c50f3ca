"""What a study cannot ask of its protocols, its datasets' splits and its class names."""

from collections.abc import Iterator

from metamargin.backbones.model_types import no_text_half
from metamargin.catalogue import CONV4, HF
from metamargin.planning import Settings
from metamargin.planning.entries import StudyConfig
from metamargin.planning.study import Study
from metamargin.protocols import PROTOCOLS


def in_config(study: StudyConfig, datasets: Settings) -> Iterator[str]:
    """Say which keys a protocol would ignore, and which datasets it cannot split."""
    key, keys = study.key, study.keys
    for block in (keys, *keys.get("tests", [])):
        name = (keys | block)["protocol"]
        if PROTOCOLS[name].fixed_shape:
            continue
        # The study's own `way` and `query` have defaults, and also shape any training.
        ignored = ["query_imbalance"] if block is keys else PROTOCOLS[name].ignores
        if "shot" in block and PROTOCOLS[keys["protocol"]].by_image:
            yield f"{key}.tests.shot: its choices would rest on another shot. Add it to `shots`."
        for own in filter(block.__contains__, ignored):
            where = key if block is keys else f"{key}.tests"
            yield f"{where}.{own}: it has no effect with `protocol: {name}`. Remove it."
    for name in filter(datasets.__contains__, study.datasets_used):
        ways = {protocol.by_image for protocol in study.protocols_on(name)}
        if len(ways) > 1:
            yield (
                f"{key}.tests: `all_way` splits the images of {name}, and the other protocols its "
                "classes. Give the test another `dataset`, or a study of its own."
            )
        elif True in ways and "train_on" in datasets[name]:
            yield f"{key}: `all_way` trains on nothing. Name {datasets[name]['test_on']} itself."


def in_study(study: Study) -> Iterator[str]:
    """Say which rows need what their dataset or backbone does not have."""
    key = f"studies.{study.name}"
    for job in study.trainings.values():
        info, dataset = job.run.info, job.dataset
        if max(job.budgets) and not dataset.trains:
            reason = f"{dataset.name} has no training classes"
            if dataset.by_image:
                reason = "`all_way` learns from its few examples alone"
            yield (
                f"{key}: {info.title} would be trained, but {reason}. Choose `methods` that need "
                f"no training and pretrained `backbones`, or set `{info.budget_key}: 0`. To test "
                f"another dataset's models on it, write `tests: [{{dataset: {dataset.name}}}]`."
            )
        elif max(job.budgets) and job.validation and "validation" in dataset.lacks:
            yield (
                f"{key}: {dataset.name} has no validation classes for {info.title}'s training. "
                "Give it a `split` that has some, or name it only under `tests`."
            )
        elif max(job.budgets) and info.uses_text:
            yield f"{key}: {info.title} gets no text features in training. Set its budget to 0."
    protocol, shots = study.cells[0].row.protocol, {cell.shot for cell in study.cells}
    if "shot" in protocol.ignores and len(shots) > 1 and not _is_trained_by_shot(study):
        yield f"{key}.shots: `{protocol.name}` draws its own, and no run trains by them. Give one."
    for cell in study.cells:
        if (cell.points or cell.candidates[1:]) and not cell.candidates[0].validation.count:
            yield (
                f"{key}: {cell.dataset} has no validation classes to choose {cell.info.title}'s "
                "settings on. Remove `search` and give `rhos` one value, or change its `split`."
            )
    for evaluation in study.evaluations:
        backbone = evaluation.training.run.backbone or CONV4
        if evaluation.scorer.uses_text and not backbone.startswith(HF):
            yield f"{key}.backbones: {no_text_half(backbone)}"


def _is_trained_by_shot(study: Study) -> bool:
    """Return whether the shots of a study differ in the trained models that they score."""
    models: dict[int, set[str]] = {cell.shot: set() for cell in study.cells}
    for cell in study.cells:
        models[cell.shot] |= {job.model for job in cell.candidates if job.budget}
    return len({*map(frozenset, models.values())}) > 1
