"""Which class each image has, going by its folders."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from metamargin.data.sources.entry import ARCHIVE_SUFFIX, PART_NAMES, File, Label, Labels

Tables = Mapping[File, bytes]


def is_flat(images: Sequence[File]) -> bool:
    """Whether the images lie in one folder, or in one for each split, rather than by class."""
    leaves = _leaves({(str(file.origin), *file.folders) for file in images})
    return len(leaves) == 1 or all(leaf[-1].lower() in PART_NAMES for leaf in leaves)


def from_class_folders(images: Sequence[File]) -> Labels:
    """A class is the first folder below the wrapping ones and the split's, as in torchvision."""
    several = len({file.origin for file in images}) > 1
    groups: dict[tuple, dict[File, tuple[str, ...]]] = defaultdict(dict)
    for file in images:
        # Among several sources, one may itself be a split or a class, as with train.zip.
        own = (ARCHIVE_SUFFIX.sub("", file.origin.name),) if several else ()
        part, folders = _below_part((*own, *file.folders))
        groups[file.origin, part][file] = folders

    labels = {}
    split = {origin for origin, part in groups if part}
    for (origin, part), group in groups.items():
        if part or origin not in split:
            depth = _wrapping_depth(set(group.values()))
            for file, folders in group.items():
                if len(folders) > depth:
                    name, *below = folders[depth:]
                    labels[file] = Label(name, part, "/".join((*below, file.name)))
    return labels


def _below_part(folders: tuple[str, ...]) -> tuple[str | None, tuple[str, ...]]:
    # An image's own folder is never a split: a dataset of vehicles has a class called "train".
    for depth in reversed(range(len(folders) - 1)):
        if part := PART_NAMES.get(folders[depth].lower()):
            return part, folders[depth + 1 :]
    return None, folders


def _wrapping_depth(paths: set[tuple[str, ...]]) -> int:
    """How many folders lie above the classes. An image beside the classes changes nothing."""
    leaves = _leaves(paths)
    deepest = max(min(map(len, leaves)) - 1, 0)
    return max(depth for depth in range(deepest + 1) if len({leaf[:depth] for leaf in leaves}) == 1)


def _leaves(paths: set[tuple[str, ...]]) -> set[tuple[str, ...]]:
    return paths - {path[:depth] for path in paths for depth in range(len(path))}


def empty_classes(folders: Iterable[File], images: Sequence[File], labels: Labels) -> list[File]:
    """The folders that lie beside class folders and hold no image."""
    homes = set()
    for origin, path, name in {(f.origin, f.folders, label.name) for f, label in labels.items()}:
        if name in path:
            homes.add((origin, path[: len(path) - path[::-1].index(name) - 1]))
    places = {(file.origin, file.folders) for file in images}
    filled = {(origin, path[: depth + 1]) for origin, path in places for depth in range(len(path))}
    classes = {label.name for label in labels.values()}
    empty = {
        File(origin, path[: depth + 1], "")
        for origin, path, _ in set(folders)
        for depth, name in enumerate(path)
        if (origin, path[:depth]) in homes
        and (origin, path[: depth + 1]) not in filled
        and name not in classes
    }
    return sorted(empty)
