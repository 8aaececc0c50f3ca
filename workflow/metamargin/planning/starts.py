"""Where a run's weights start: in a file, or in a run of another row of the study."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from metamargin.errors import UserError
from metamargin.planning import datasets
from metamargin.planning.entries import Entry, StudyConfig
from metamargin.storage.integrity import sha256_of


def weights_files(study: StudyConfig, bases: Sequence[Path]) -> dict[str, dict[str, str]]:
    """Return the "path" and "sha256" of each `init_from` that names no row of the study."""
    entries, found, key = [*study.entries(study.methods_used)], {}, f"{study.key}.init_from"
    names = (point.get("init_from") for entry in entries for point in entry.at_each_value())
    for name in dict.fromkeys(names):
        if name and not _named(name, entries):
            rows = ", ".join(entry.name for entry in entries)
            wanted = f"a weights file, or a row of the study: {rows}"
            path = datasets.find(key, name, bases, wanted)
            try:
                found[name] = {"path": path.as_posix(), "sha256": sha256_of(path)}
            except OSError as error:
                raise UserError(
                    f"{key}: cannot read {path}: {error.strerror}. Give {wanted}."
                ) from error
    return found


def source_entry(entries: Mapping[str, Entry], heir: Entry, dataset: str) -> Entry:
    """Return the entry that `init_from` names, on the same backbone and dataset as its heir."""
    name, key = heir.get("init_from"), f"{heir.study.key}.init_from"
    found = [
        entry.name
        for entry in _named(name, entries.values())
        if entry.backbone == heir.backbone and dataset in entry.get("datasets")
    ]
    found = [name] if name in found else found
    if not found:
        raise UserError(
            f"{key}: {heir.name} has the backbone {heir.backbone} on {dataset}, and "
            f"{name} has not. Give both the same `backbones` and `datasets`."
        )
    if len(found) > 1:
        raise UserError(f"{key}: '{name}' could be {' or '.join(found)}. Name one.")
    return entries[found[0]]


def source_shot(source: Entry, shot: int) -> int:
    """Return the shot at which to take an entry's run: the same, or else the only one."""
    shots = source.get("shots")
    if shot in shots:
        return shot
    if len(shots) > 1 and not source.info.pretrains:
        raise UserError(
            f"{source.study.key}.init_from: {source.name} has no {shot}-shot run. "
            "Add it to its `shots`."
        )
    return shots[0]


def source_rho(source: Entry, rho: float | None) -> float:
    """Return the ρ at which to take an entry's run: the only one, or else the same."""
    if len(rhos := source.get("rhos")) == 1:
        return rhos[0]
    if rho is None:
        raise UserError(
            f"{source.study.key}.init_loss: {source.name} has a run for each ρ. "
            "Give it one in `rhos`."
        )
    return rho


def _named(name: str, entries: Iterable[Entry]) -> list[Entry]:
    """Return the entries that a "method" or "method/variant" stands for, on any backbone."""
    found = []
    for entry in entries:
        backbone = entry.backbone.partition("/")[2] or entry.backbone
        if name in (entry.name, entry.method, entry.name.removesuffix(f"_{backbone}")):
            found.append(entry)
    return found
