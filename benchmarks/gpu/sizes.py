"""The size of the work on a card, and in a rehearsal on the CPU."""

from typing import NamedTuple

from benchmarks.protocol import BATCH_SIZE, IMAGE_SIZE, QUERY


class Size(NamedTuple):
    """What is timed on one kind of device, and for how long."""

    image_size: int
    #: Of the stored images.
    side: int
    #: All contenders are timed at the first, and ours at the others too.
    shots: tuple[int, ...]
    query: int
    batch_size: int
    validation_episodes: int
    #: In each of the validation classes.
    examples: int
    #: Steps that are not timed. cuDNN's search and the capture of a graph take several.
    warm_up: int
    #: The least time of a measurement.
    seconds: float


SIZES = {
    "cuda": Size(IMAGE_SIZE, 160, (5, 10, 20), QUERY, BATCH_SIZE, 100, 600, 5, 0.4),
    "cpu": Size(22, 24, (1,), 1, 8, 1, 2, 0, 0),
}
