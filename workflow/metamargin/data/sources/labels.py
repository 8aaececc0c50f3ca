"""Which class each image has, going by its folders."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from metamargin.data.reading import Reading
from metamargin.data.sources.entry import (
    ARCHIVE_SUFFIX,
    PART_NAMES,
    UNTAGGED,
    File,
    Label,
    Labels,
    part_of_folder,
)

Tables = Mapping[File, bytes]
Folders = tuple[str, ...]


def is_flat(images: Sequence[File]) -> bool:
    """Whether the images lie in one folder, or in one for each split, rather than by class."""
    leaves = _leaves({(str(file.origin), *file.folders) for file in images})
    return len(leaves) == 1 or all(part_of_folder(leaf[-1]) for leaf in leaves)


def from_class_folders(images: Sequence[File], class_depth: int | None = None) -> Labels:
    """Return each image's class: its first folder below the wrapping ones and the split's.

    That is as in torchvision. With `class_depth`, a class is the path of that many folders.
    """
    groups = _by_split(images, keep_above=bool(class_depth))
    labels, split, count = {}, {origin for origin, part in groups if part}, class_depth or 1
    for (origin, part), group in groups.items():
        if part or origin not in split:
            start = _wrapping_depth(set(group.values()), count)
            for file, folders in group.items():
                if len(folders) >= (end := start + count):
                    below = "/".join((*folders[end:], file.name))
                    labels[file] = Label("/".join(folders[start:end]), part, below)
    unlabelled = _unlabelled_splits(labels)
    return {file: label for file, label in labels.items() if label.part not in unlabelled}


def note_pooled_folders(labels: Labels, reading: Reading) -> None:
    """Note a class that pools several folders, and the least `class_depth` at which none does."""
    if pooled := _pooled(labels):
        name, first, second = pooled
        depths = range(2, max(len(file.folders) for file in labels) + 1)
        depth = next((n for n in depths if not _pooled(from_class_folders([*labels], n))), 2)
        reading.note(
            f"The class '{name}' pools the folders {first} and {second}. If those are classes, "
            f"set `class_depth: {depth}`. If not, set `class_depth: 1`.",
            affects_results=True,
        )


def _pooled(labels: Labels) -> tuple[str, str, str] | None:
    """Return a class that has no folder of its own for its images, and two of those that hold them.

    They may be classes themselves. Folders that only divide every class into splits do not count.
    """
    by_split = all(x.folders and x.folders[-1].lower() in PART_NAMES for x in labels)
    homes = defaultdict(set)
    for file, label in labels.items():
        homes[label.name, file.origin, label.part].add(file.folders[: -1 if by_split else None])
    for (name, _, _), folders in homes.items():
        first, *others = sorted(folders)
        if other := next((path for path in others if path[: len(first)] != first), None):
            return name, "/".join(first), "/".join(other)
    return None


def _by_split(images: Sequence[File], *, keep_above: bool) -> dict[tuple, dict[File, Folders]]:
    """Group the images by origin and split, each with its folders but for the split's."""
    several = len({file.origin for file in images}) > 1
    origins: dict[Path, dict[File, Folders]] = defaultdict(dict)
    for file in images:
        # Among several sources, one may itself be a split or a class, as with train.zip.
        own = (ARCHIVE_SUFFIX.sub("", file.origin.name),) if several else ()
        origins[file.origin][file] = (*own, *file.folders)

    groups: dict[tuple, dict[File, Folders]] = defaultdict(dict)
    for origin, files in origins.items():
        depths = _split_depths(set(files.values()), strict=keep_above)
        for file, folders in files.items():
            if (depth := depths[folders]) is None:
                groups[origin, None][file] = folders
            else:
                rest = folders[: depth * keep_above] + folders[depth + 1 :]
                groups[origin, PART_NAMES[folders[depth].lower()]][file] = rest
    return groups


def _split_depths(paths: set[Folders], *, strict: bool) -> dict[Folders, int | None]:
    """Return which of each path's folders is its split's. A depth that suits them all is best.

    An image's own folder is never a split: a dataset of vehicles has a class called "train". Nor,
    if `strict`, is one that holds a single class, or that alone at its depth has a split's name.
    """
    found = {p: [i for i, x in enumerate(p[:-1]) if x.lower() in PART_NAMES] for p in paths}
    leaves = _leaves(paths)

    def several_at(depth: int) -> bool:
        return len({PART_NAMES[x[depth].lower()] for x in leaves if depth in found[x]}) > 1

    if shared := set.intersection(*({*found[leaf]} for leaf in leaves)):
        best = max(shared, key=lambda depth: (several_at(depth), depth))
        return {path: best if best in found[path] else None for path in paths}
    under = Counter(leaf[: depth + 1] for leaf in leaves for depth in found[leaf])
    lonely = {len(folder) - 1 for folder, count in under.items() if count == 1}
    depths = set().union(*found.values())
    allowed = {x for x in depths if not strict or (several_at(x) and x not in lonely)}
    return {path: max(allowed.intersection(found[path]), default=None) for path in paths}


def _unlabelled_splits(labels: Labels) -> set[str | None]:
    """Return the splits that have one folder of images which is no class, as Tiny ImageNet's."""
    classes: dict[str | None, set[str]] = defaultdict(set)
    for label in labels.values():
        classes[label.part].add(label.name)
    real = {name for names in classes.values() if len(names) > 1 for name in names}
    alone = {part: min(names) for part, names in classes.items() if len(names) == 1}
    inner = {label.image.partition("/")[0] for label in labels.values() if "/" in label.image}
    false = inner | {"images"} | {x for x in alone.values() if [*alone.values()].count(x) > 1}
    return {part for part, name in alone.items() if part and real and name in false - real}


def _wrapping_depth(paths: set[Folders], class_depth: int) -> int:
    """How many folders lie above the classes. An image beside the classes changes nothing."""
    leaves = _leaves(paths)
    deepest = max(min(map(len, leaves)) - class_depth, 0)
    return max(depth for depth in range(deepest + 1) if len({leaf[:depth] for leaf in leaves}) == 1)


def _leaves(paths: set[tuple[str, ...]]) -> set[tuple[str, ...]]:
    return paths - {path[:depth] for path in paths for depth in range(len(path))}


def empty_classes(folders: Iterable[File], images: Sequence[File], labels: Labels) -> list[File]:
    """The folders that lie beside class folders and hold no image."""
    homes = set()
    for origin, path, name in {(f.origin, f.folders, label.name) for f, label in labels.items()}:
        if (name := name.rpartition("/")[2]) in path:
            homes.add((origin, path[: len(path) - path[::-1].index(name) - 1]))
    places = {(file.origin, file.folders) for file in images}
    filled = {(origin, path[: depth + 1]) for origin, path in places for depth in range(len(path))}
    classes = {label.name for label in labels.values() if "/" not in label.name}
    empty = {
        File(origin, path[: depth + 1], "")
        for origin, path, _ in set(folders)
        for depth, name in enumerate(path)
        if (origin, path[:depth]) in homes
        and (origin, path[: depth + 1]) not in filled
        and name not in classes
        and not UNTAGGED.fullmatch(name)
    }
    return sorted(empty)
