"""The keys under `overrides` and `variants` that can have no effect on their method."""

from collections.abc import Iterator

from metamargin.planning.entries import Entry
from metamargin.planning.study import Study

ONLY_ON_EPISODES = {"train_episodes", "train_way", "train_shot", "train_query", "validate_every"}
#: All that matters to a method that needs no training, once `init_from` names its row.
OF_SCORING = {"shots", "backbones", "datasets", "options", "search", "init_from", "init_loss"}
OF_SCORING |= {"like", "title"}
OF_SCORING |= {"validation_way", "validation_shot", "validation_query", "validation_episodes"}
#: The keys that act only if another has one of some values. None stands for its being unset.
NEEDS: dict[str, tuple[str, list[str | None]]] = {
    "momentum": ("optimizer", ["sgd"]),
    "decay_at": ("schedule", ["step"]),
    "decay_factor": ("schedule", ["step"]),
    "halve_every": ("schedule", [None, "constant", "step"]),
}


def problems(entry: Entry) -> Iterator[str]:
    """Say which of an entry's own keys, set or searched, can have no effect."""
    variant = entry.study.keys.get("variants", {}).get(entry.method, {}).get(entry.variant, {})
    for key in sorted({*entry.own, *entry.own.get("search", {})}):
        if reason := _why_idle(entry, key):
            in_variant = key in variant or key in variant.get("search", {})
            block = f"variants.{entry.method}.{entry.variant}"
            block = block if in_variant else f"overrides.{entry.method}"
            # An override of the method's variants may be meant for one of the others.
            if in_variant or all(_why_idle(x, key) for x in entry.study.entries([entry.method])):
                yield f"{entry.study.key}.{block}.{key}: {reason}"


def twins(study: Study) -> Iterator[str]:
    """Say which two variants differ only in keys that have no effect on them."""
    records: dict[str, set[str]] = {}
    for cell in study.cells:
        records.setdefault(cell.method, set()).update(job.path for job in cell.candidates)
    first: dict[frozenset[str], str] = {}
    for name, paths in records.items():
        if (twin := first.setdefault(frozenset(paths), name)) != name:
            yield (
                f"studies.{study.name}.variants: {twin} and {name} would show the same results, "
                "since nothing in which they differ has an effect on them. Remove or change one."
            )


def _why_idle(entry: Entry, key: str) -> str:
    info, start = entry.info, entry.get("init_from")
    methods = entry.study.keys["methods"]
    if info.head_only and start and start.partition("/")[0] in methods:
        is_idle = key not in OF_SCORING and not key.startswith("options.")
        return f"this method scores the run of {start}, so set it there." if is_idle else ""
    if info.pretrains and key in ONLY_ON_EPISODES:
        return "this method does not train on episodes, and its budget is `pretrain_epochs`."
    if key == "pretrain_epochs" and not (info.pretrains or info.starts_from):
        return "this method's budget is `train_episodes`."
    if key == "init_loss" and not (start or info.starts_from or "init_from" in entry.searched):
        return "add `init_from`, or remove it."
    if key == "halve_every" and entry.get("decay_at"):
        return "`decay_at` takes its place. Remove one."
    other, values = NEEDS.get(key, ("", []))
    if other and not any(point.get(other) in values for point in entry.at_each_value()):
        return f"it has no effect with this `{other}`. Set `{other}: {values[-1]}`, or remove it."
    return ""
