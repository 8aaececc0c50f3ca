"""A fitted classifier as one ONNX graph, from images' pixels to their classes' probabilities."""

import copy
import inspect
import json
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from types import MethodType
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from metamargin import __version__, kernels
from metamargin.backbones._hubs import hub_of
from metamargin.data.loader import MOST_ASPECT
from metamargin.errors import UserError
from metamargin.inference.network import Network
from metamargin.inference.opening import Opened
from metamargin.inference.recording import Recording
from metamargin.kernels.plain_images import crop_and_colour
from metamargin.methods.base import Method
from metamargin.storage.files import atomic, readable

LIBRARIES = ("onnx", "onnxscript", "onnxruntime")
#: The first version whose Resize antialiases.
OPSET = 18
#: How far the graph's probabilities may be from torch's, on probe images.
TOLERANCE: dict[str, Any] = {"rtol": 0.05, "atol": 1e-4}


def check_exportable(opened: Opened) -> None:
    """Refuse a method that no graph can stand for, or say what must be installed first."""
    if opened.method.transductive:
        raise UserError(
            f"{opened.info.title} cannot be exported to ONNX. It is transductive: it fits "
            "again to each batch of images, and a graph holds one fitted head. Choose an "
            "inductive method."
        )
    if opened.method.uses_text:
        raise UserError(
            f"{opened.info.title} reads class names, and cannot be exported to ONNX. Save it as a "
            "classifier file, or choose another method."
        )
    if not all(map(find_spec, LIBRARIES)):
        raise UserError(f"To export to ONNX: pip install {' '.join(LIBRARIES)}")


def save(
    path: Path,
    network: Network,
    support: Tensor,
    labels: Tensor,
    temperature: float,
    metadata: Mapping[str, Any],
) -> None:
    """Write the graph, once ONNX Runtime has been seen to compute with it what torch does."""
    method, support, labels = _plain_copy(network.method), support.cpu(), labels.cpu()

    def probabilities(inputs: Tensor) -> Tensor:
        scores = method.score(support[None], labels, method.embed(inputs)[None])[0]
        return (temperature * scores).softmax(1)

    try:
        with torch.no_grad(), kernels.using(kernels.PYTORCH), _quietly():
            model = _for_batches(_export(network, probabilities), metadata)
            content = model.SerializeToString()
            _verify(content, network, probabilities)
    except Exception as error:  # The exporter and the runtime fail with errors of many types.
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        reason = str(cause).strip().partition("\n")[0]
        raise UserError(
            f"This {network.opened.info.title} model cannot be exported to ONNX: {reason}\n"
            "Choose another method or backbone."
        ) from error
    with atomic(path) as temporary:
        temporary.write_bytes(content)


class _OneImage(nn.Module):
    """From uint8 (height, width, 3) to probabilities, resized as `Network` does it."""

    def __init__(self, network: Network, recording: Recording) -> None:
        super().__init__()
        self.side, self.transform = network.opened.store_side, network.transform
        self.recording = recording

    def forward(self, image: Tensor) -> Tensor:
        pixels = _resize(image.permute(2, 0, 1)[None].float(), [self.side] * 2, bicubic=True)
        box = torch.from_numpy(self.transform.for_evaluation(1))
        if self.transform.backbone:
            pixels = self._as_its_makers_do(pixels, self.transform.backbone, *image.shape[:2])
            box = torch.tensor([[0.0, 0.0, 1.0, 1.0]])
        inputs = crop_and_colour(pixels.permute(0, 2, 3, 1), box, None, self.transform.size)
        return self.recording.replay(inputs)[0]

    def _as_its_makers_do(self, pixels: Tensor, backbone: str, height: int, width: int) -> Tensor:
        """As `loader.transform_for_evaluation`, for a height and width that are yet unknown."""
        own, side = hub_of(backbone).describe(), self.transform.size
        shorter, least = max(side, int(side / own.crop_share)), torch.sym_min(height, width)
        lengths = [
            shorter
            if own.squash
            else torch.sym_min(shorter * length // least, shorter * MOST_ASPECT)
            for length in (height, width)
        ]
        pixels = _resize(pixels, lengths, bicubic=own.bicubic)
        for axis, length in enumerate(lengths, start=2):
            start = (torch.full((), length - side) / 2).round().long()
            pixels = pixels.index_select(axis, start + torch.arange(side))
        return pixels


def _resize(pixels: Tensor, lengths: list[Any], *, bicubic: bool) -> Tensor:
    mode = "bicubic" if bicubic else "bilinear"
    return F.interpolate(pixels, lengths, mode=mode, antialias=True).round().clamp(0, 255)


def _plain_copy(method: Method) -> Method:
    """Return a copy in float32 on the CPU, without the checks that surround a plug-in's calls."""
    plain = copy.deepcopy(method).cpu().eval().requires_grad_(False)
    for part in plain.modules():
        if isinstance(part, Method):
            part.precision = "float32"
            for name in ("embed", "score"):
                setattr(part, name, MethodType(inspect.unwrap(getattr(type(part), name)), part))
    return plain


def _export(network: Network, probabilities: Callable[[Tensor], Tensor]) -> Any:
    """Return the ONNX model of one image of any size."""
    size, free = network.transform.size, torch.export.Dim.DYNAMIC
    with torch.backends.mkldnn.flags(enabled=False):  # whose own operators ONNX lacks
        module = _OneImage(network, Recording(probabilities, torch.zeros(1, 3, size, size))).eval()
    example = torch.zeros(37, 53, 3, dtype=torch.uint8)
    program = torch.export.export(module, (example,), dynamic_shapes=[{0: free, 1: free}])
    exported = torch.onnx.export(program, opset_version=OPSET, verbose=False)
    assert exported
    return exported.model_proto


def _for_batches(model: Any, metadata: Mapping[str, Any]) -> Any:
    """Wrap the model of one image in a loop over a batch, and give it its names."""
    from onnx import TensorProto, helper

    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    loop = helper.make_node(
        "Scan", ["images"], ["probabilities"], body=model.graph, num_scan_inputs=1
    )
    images = helper.make_tensor_value_info("images", TensorProto.UINT8, ["n", "height", "width", 3])
    way = len(metadata["classes"])
    found = helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["n", way])
    model.graph.CopyFrom(helper.make_graph([loop], "classifier", [images], [found]))
    model.producer_name, model.producer_version = "metamargin", __version__
    texts = {key: readable(json.dumps(metadata[key], ensure_ascii=False)) for key in metadata}
    helper.set_model_props(model, texts)
    return model


def _verify(content: bytes, network: Network, probabilities: Callable[[Tensor], Tensor]) -> None:
    """A recording misses a branch on the image's values, and an exporter can be wrong."""
    import onnxruntime

    side = network.opened.store_side
    blocks = np.random.default_rng(0).integers(0, 256, (3, 8, 8, 3), dtype=np.uint8)
    probes = blocks.repeat(side // 8 + 1, 1).repeat(side // 8 + 1, 2)[:, :side, :side].copy()
    expected = probabilities(network.inputs((probe, (side, side)) for probe in probes).cpu())
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    if not np.allclose(session.run(None, {"images": probes})[0], expected.numpy(), **TOLERANCE):
        raise ValueError("the graph gives other probabilities than the method does")


@contextmanager
def _quietly() -> Iterator[None]:
    """Hide the exporter's remarks, on which a user cannot act."""
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled)
