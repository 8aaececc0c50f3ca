"""Where a run's weights start: in a file, or in a run of another row of the study."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from metamargin.catalogue import parts_of
from metamargin.errors import UserError
from metamargin.planning import Settings, datasets, search
from metamargin.planning.entries import entries, info_of, methods_used
from metamargin.storage.integrity import sha256_of

Rows = Mapping[str, Settings]


def weights_files(key: str, study: Settings, bases: Sequence[Path]) -> dict[str, dict[str, str]]:
    """Return the "path" and "sha256" of each `init_from` that names no row of the study."""
    rows, found = entries(study, methods_used(study)), {}
    searched = (each for row in rows.values() for each in search.extremes(row))
    for name in dict.fromkeys(each.get("init_from") for each in searched):
        if name and not any(_named(name, rows)):
            wanted = f"a weights file, or a row of the study: {', '.join(rows)}"
            path = datasets.find(f"{key}.init_from", name, bases, wanted)
            try:
                found[name] = {"path": path.as_posix(), "sha256": sha256_of(path)}
            except OSError as error:
                raise UserError(
                    f"{key}.init_from: cannot read {path}: {error.strerror}. Give {wanted}."
                ) from error
    return found


def source_row(key: str, rows: Rows, row: str, settings: Settings, dataset: str) -> str:
    """Return the row that `init_from` names, on the same backbone and dataset as `row`."""
    name = settings["init_from"]
    found = [
        each
        for each in _named(name, rows)
        if rows[each]["backbone"] == settings["backbone"] and dataset in rows[each]["datasets"]
    ]
    found = [name] if name in found else found
    if not found:
        raise UserError(
            f"{key}.init_from: {row} has the backbone {settings['backbone']} on {dataset}, and "
            f"{name} has not. Give both the same `backbones` and `datasets`."
        )
    if len(found) > 1:
        raise UserError(f"{key}.init_from: '{name}' could be {' or '.join(found)}. Name one.")
    return found[0]


def source_shot(key: str, row: str, settings: Settings, shot: int) -> int:
    """Return the shot at which to take a row's run: the same, or else the only one."""
    shots = settings["shots"]
    if shot in shots:
        return shot
    if len(shots) > 1 and not info_of(settings, row).pretrains:
        raise UserError(f"{key}.init_from: {row} has no {shot}-shot run. Add it to its `shots`.")
    return shots[0]


def source_rho(key: str, row: str, settings: Settings, rho: float | None) -> float:
    """Return the ρ at which to take a row's run: the only one, or else the same."""
    if len(settings["rhos"]) == 1:
        return settings["rhos"][0]
    if rho is None:
        raise UserError(f"{key}.init_loss: {row} has a run for each ρ. Give it one in `rhos`.")
    return rho


def _named(name: str, rows: Rows) -> Iterator[str]:
    """Yield the rows that a "method" or "method/variant" stands for, on any backbone."""
    for row, settings in rows.items():
        backbone = settings["backbone"].partition("/")[2] or settings["backbone"]
        if name in (row, parts_of(row)[0], row.removesuffix(f"_{backbone}")):
            yield row
