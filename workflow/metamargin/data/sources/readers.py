"""What gives a user's images their classes: their folders, or a file of labels."""

from collections.abc import Callable, Sequence

from metamargin.data.reading import Reading
from metamargin.data.sources.csv_rows import NoColumns
from metamargin.data.sources.entry import CSV_SUFFIXES, File, Labels
from metamargin.data.sources.labels import Tables, from_class_folders, is_flat, note_pooled_folders
from metamargin.data.sources.listed_images import from_csv
from metamargin.errors import UserError

#: The reader of each kind of file of labels, by its suffixes. One that finds no labels in its
#: files returns none, or raises `NoColumns` to say why.
READERS: dict[tuple[str, ...], Callable[[Sequence[File], Tables, Reading], Labels]] = {
    CSV_SUFFIXES: from_csv,
}
CHOOSE = (
    "To label the images by a file, give it as the source. To label them by their folders, move "
    "the file out, or set `class_depth: 1`."
)


def label_images(images: Sequence[File], tables: Tables, reading: Reading) -> Labels:
    """Return each image's class: by its folder if there are class folders, else by a file."""
    by_folder = from_class_folders(images, reading.class_depth)
    classes = {label.name for label in by_folder.values()}
    if reading.columns or is_flat(images) or len(classes) < 2:
        if listed := from_files(images, tables, reading):
            return listed
    elif not reading.class_depth:
        _refuse_other_labels(images, tables, by_folder)
    if not reading.class_depth:
        note_pooled_folders(by_folder, reading)
    if unread := next((table for table in tables if table.is_csv), None):
        reading.note(
            f"{unread.path} is not read, since the images are in class folders. To label them "
            "by it, give it as the source."
        )
    return by_folder


def from_files(images: Sequence[File], tables: Tables, reading: Reading) -> Labels:
    """Return the labels of the one reader that finds any."""
    found = {}
    for suffixes, read in READERS.items():
        own = {table: tables[table] for table in tables if table.name.lower().endswith(suffixes)}
        if own and (labels := read(images, own, reading)):
            found[min(own)] = labels
    if len(found) > 1:
        raise UserError(f"{' and '.join(map(str, found))} each hold labels. Keep one.")
    return next(iter(found.values()), {})


def _refuse_other_labels(images: Sequence[File], tables: Tables, by_folder: Labels) -> None:
    """Raise an error if a file puts images of the class folders into other classes."""
    try:
        listed = from_files(images, tables, Reading())
    except NoColumns:  # it may hold captions
        return
    except UserError as error:
        raise UserError(f"{error} {CHOOSE}") from error
    # Only the grouping counts: the two may call the same classes by different names.
    pairs = {
        (label.name, by_folder[file].name) for file, label in listed.items() if file in by_folder
    }
    if any(len(set(names)) < len(pairs) for names in zip(*pairs, strict=True)):
        raise UserError(
            f"The folders give the images other classes than {' or '.join(map(str, tables))} does. "
            f"{CHOOSE}"
        )
