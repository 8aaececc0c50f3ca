"""From rows of the store to network inputs on the device."""

import numpy as np
import torch
from torch import Tensor

from metamargin import kernels
from metamargin.data.store import Store
from metamargin.data.transforms import Transform

#: The share of a GPU's memory that one loader's images may take. Larger sets are streamed.
RESIDENT_SHARE = 0.25
UPLOAD_ROWS = 2048


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy an array to the device without waiting for it."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


def apply_transform(pixels: Tensor, crops: Tensor, image_size: int) -> Tensor:
    """Return normalised images (n, 3, size, size) from stored pixels and their crop parameters."""
    colours = crops[:, 4:] if crops.shape[1] > 4 else None
    return kernels.crop_and_colour(pixels, crops[:, :4], colours, image_size)


def transform_for_evaluation(pixels: Tensor, transform: Transform) -> Tensor:
    """Return stored pixels as the normalised images that evaluation sees."""
    boxes = to_device(transform.for_evaluation(len(pixels)), pixels.device)
    return apply_transform(pixels, boxes, transform.size)


class ImageLoader:
    """Loads some of a store's images: from a copy on the GPU if they fit, else from the disk."""

    def __init__(self, store: Store, rows: np.ndarray, device: torch.device) -> None:
        """Prepare to load `rows`, which are all that will be asked for, in rising order."""
        self.images, self.rows, self.device = store.images, rows, device
        self.resident = self._upload() if fits(len(rows) * self.images[0].nbytes, device) else None

    def pixels(self, rows: np.ndarray) -> Tensor:
        """Return the images of `rows` as uint8, of shape (*rows.shape, side, side, 3)."""
        if self.resident is None:
            return to_device(self.images[rows], self.device)
        return self.resident[to_device(np.searchsorted(self.rows, rows), self.device)]

    def _upload(self) -> Tensor:
        shape = (len(self.rows), *self.images.shape[1:])
        resident = torch.empty(shape, dtype=torch.uint8, device=self.device)
        for start in range(0, len(self.rows), UPLOAD_ROWS):
            chunk = slice(start, start + UPLOAD_ROWS)
            resident[chunk] = torch.from_numpy(self.images[self.rows[chunk]])
        return resident


def fits(size: int, device: torch.device) -> bool:
    """Return whether `size` bytes of images should be kept on the device."""
    if device.type != "cuda":
        return False
    free, total = torch.cuda.mem_get_info(device)
    return size < min(RESIDENT_SHARE * total, free / 2)
