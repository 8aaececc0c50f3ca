"""From rows of the store to network inputs on the device."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from metamargin import kernels
from metamargin.backbones._hubs import Description, hub_of
from metamargin.data.store import Store
from metamargin.data.transforms import Transform

#: The share of a GPU's memory that one loader's images may take. Larger sets are streamed.
RESIDENT_SHARE = 0.25
UPLOAD_ROWS = 2048
#: A longer image is squeezed to this many times its shorter side before it is cropped.
MOST_ASPECT = 20


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy an array to the device without waiting for it."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


def all_to_device(arrays: Sequence[np.ndarray], device: torch.device) -> list[Tensor]:
    """Copy arrays of one type to the device, all in one transfer."""
    joined = to_device(np.concatenate([array.ravel() for array in arrays]), device)
    parts = joined.split([array.size for array in arrays])
    return [part.view(array.shape) for part, array in zip(parts, arrays, strict=True)]


def apply_transform(pixels: Tensor, crops: Tensor, image_size: int) -> Tensor:
    """Return normalised images (n, 3, size, size) from stored pixels and their crop parameters."""
    colours = crops[:, 4:] if crops.shape[1] > 4 else None
    return kernels.crop_and_colour(pixels, crops[:, :4], colours, image_size)


def transform_for_evaluation(pixels: Tensor, sizes: np.ndarray, transform: Transform) -> Tensor:
    """Return stored pixels as the normalised images that evaluation sees.

    `sizes` has the width and height that each image had before it was stored as a square.
    """
    if transform.backbone:
        own, side = hub_of(transform.backbone).describe(), transform.size
        pixels = torch.stack([_resized(*x, side, own) for x in zip(pixels, sizes, strict=True)])
        transform = Transform(side, test_crop=False)
    boxes = to_device(transform.for_evaluation(len(pixels)), pixels.device)
    return apply_transform(pixels, boxes, transform.size)


def _resized(pixels: Tensor, size: np.ndarray, side: int, own: Description) -> Tensor:
    """Give a stored image its shape back, and resize and crop it as a backbone's makers do."""
    aspect = np.ones(2) if own.squash else np.minimum(size / size.min(), MOST_ASPECT)
    width, height = (aspect * max(side, int(side / own.crop_share))).astype(int).tolist()
    mode, image = "bicubic" if own.bicubic else "bilinear", pixels.permute(2, 0, 1)[None].float()
    resized = F.interpolate(image, (height, width), mode=mode, antialias=True)[0]
    top, left = round((height - side) / 2), round((width - side) / 2)
    crop = resized[:, top : top + side, left : left + side]
    return crop.permute(1, 2, 0).round().clamp(0, 255).byte().contiguous()


class ImageLoader:
    """Loads some of a store's images: from a copy on the GPU if they fit, else from the disk."""

    def __init__(self, store: Store, rows: np.ndarray, device: torch.device) -> None:
        """Prepare to load `rows`, which are all that will be asked for, in rising order."""
        self.images, self.sizes, self.rows, self.device = store.images, store.sizes, rows, device
        self.resident = self._upload() if fits(len(rows) * self.images[0].nbytes, device) else None

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """Return where some rows are among this loader's."""
        return np.searchsorted(self.rows, rows)

    def pixels(self, rows: np.ndarray, positions: Tensor | None = None) -> Tensor:
        """Return the images of `rows` as uint8, of shape (*rows.shape, side, side, 3).

        Their `positions` may be given, if those are on the device already.
        """
        if self.resident is None:
            return to_device(self.images[rows], self.device)
        if positions is None:
            positions = to_device(self.positions(rows), self.device)
        return self.resident[positions]

    def for_evaluation(self, rows: np.ndarray, transform: Transform) -> Tensor:
        """Return the images of some rows as evaluation sees them."""
        return transform_for_evaluation(self.pixels(rows), self.sizes[rows], transform)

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
