"""Every route's blocks against the textbook sequence of operations in float64.

Triton's kernels run on a GPU if there is one, and else in its interpreter.
"""

import copy
from itertools import product

import pytest
import torch
from torch.nn import functional

from metamargin.kernels import Running, conv_block, convolve_and_pool, norm_block, patches_of
from metamargin.models import building
from tests.small import SHAPE, small_run

CPU = torch.device("cpu")
TRAINING = {"training": True, "padding": 1, "pool": True}
#: A first block, a later one, and the normalisation alone.
each_kind = pytest.mark.parametrize(("inputs", "outputs"), [(3, 64), (64, 64), (64, None)])


def on(*routes):
    return pytest.mark.parametrize("device", routes, indirect=True)


def textbook(maps, weight, scale, shift, running, *, training, padding, pool):
    if weight is not None:
        maps = functional.conv2d(maps, weight, padding=padding)
    mean, var, momentum = running or (None, None, 0.0)
    maps = functional.batch_norm(maps, mean, var, scale, shift, training, momentum).relu()
    return functional.max_pool2d(maps, 2) if pool else maps


def ours(maps, weight, scale, shift, running, *, padding, **options):
    if weight is None:
        return norm_block(maps, scale, shift, running, **options)
    return conv_block(maps, weight, scale, shift, running, padding=padding, **options)


def arguments(inputs, outputs=64, size=(5, 7), count=2):
    """Return maps, weight, scale and shift. Scales have both signs, and two are zero."""
    maps = torch.randn(count, inputs, *size) + 0.5
    weight = torch.randn(outputs, inputs, 3, 3) / inputs**0.5 / 3 if outputs else None
    scale, shift = torch.randn(2, outputs or inputs)
    scale[:2], shift[:2] = 0, torch.tensor([0.5, -0.5])
    return [maps, weight, scale, shift]


def moved(tensors, *destination):
    return [None if tensor is None else tensor.to(*destination, copy=True) for tensor in tensors]


def squared_error(tensors):
    generator = torch.Generator().manual_seed(1)
    targets = (torch.randn(tensor.shape, generator=generator) for tensor in tensors)
    pairs = zip(tensors, targets, strict=True)
    return sum((tensor.cpu() - target).square().sum() for tensor, target in pairs)


def derivatives(output, leaves):
    first = torch.autograd.grad(squared_error([output]), leaves, create_graph=True)
    return [output, *first, *torch.autograd.grad(squared_error(first), leaves)]


def outcomes(block, tensors, device, dtype=torch.float32, *, tracked=True, first=None, **options):
    """Return the running statistics, the output, and gradients of the first and second order.

    The maps of a `first` block are images, which take no gradient.
    """
    first = tensors[0].shape[1] == 3 if first is None else first
    tensors = moved(tensors, device, dtype)
    leaves = [tensor.requires_grad_() for tensor in tensors[first:] if tensor is not None]
    steps = torch.linspace(0.5, 1.5, len(tensors[2]), dtype=dtype, device=device)
    running = Running(steps - 1, steps, 0.3)
    output = block(*tensors, running if tracked else None, **TRAINING | options)
    return [running.mean, running.var, *derivatives(output, leaves)]


def assert_near(found, expected, tolerance=5e-5):
    for index, (one, other) in enumerate(zip(found, expected, strict=True)):
        assert one.shape == other.shape
        assert (one.cpu() - other.cpu()).norm() <= tolerance * other.cpu().norm(), (
            f"outcome {index}"
        )


def assert_matches_textbook(tensors, device, **options):
    expected = outcomes(textbook, tensors, CPU, torch.float64, **options)
    assert_near(outcomes(ours, tensors, device, **options), expected)


@pytest.mark.parametrize(
    ("inputs", "padding", "pool", "training"),
    [*product([3, 64], [0, 1], [True, False], [True, False])],
)
def test_conv_block(device, inputs, padding, pool, training):
    options = {"padding": padding, "pool": pool, "training": training}
    assert_matches_textbook(arguments(inputs, size=(6, 5)), device, **options)


@pytest.mark.parametrize("pool", [True, False])
def test_norm_block(device, pool):
    assert_matches_textbook(arguments(64, None), device, pool=pool)


@pytest.mark.parametrize(
    ("inputs", "outputs", "size", "count"),
    [
        (3, 128, (2, 133), 1),
        (3, 64, (2, 2), 5),
        (64, 64, (18, 21), 1),
        (64, 64, (2, 2), 5),
        (64, 128, (4, 5), 1),
        (128, 64, (8, 8), 2),
        (5, 7, (6, 6), 2),
    ],
)
def test_other_shapes(device, inputs, outputs, size, count):
    assert_matches_textbook(arguments(inputs, outputs, size, count), device)


@on("triton")
@pytest.mark.parametrize(("inputs", "outputs", "count"), [(3, 64, 7), (64, None, 4)])
def test_a_program_sums_several_tiles(device, inputs, outputs, count, monkeypatch):
    monkeypatch.setattr("metamargin.kernels.triton.tiles.SUMMING_PROGRAMS", 2)
    assert_matches_textbook(arguments(inputs, outputs, (9, 11), count), device)


@pytest.mark.parametrize("inputs", [3, 64])
def test_without_running_statistics(device, inputs):
    assert_matches_textbook(arguments(inputs), device, tracked=False)


@on("triton", "pytorch")
@pytest.mark.parametrize(
    ("inputs", "width", "padding", "pool"),
    [(3, 64, 1, True), (3, 128, 0, True), (64, 64, 1, True), (64, 64, 0, False), (8, 8, 1, True)],
)
def test_each_episode_has_its_own_weights_and_statistics(device, inputs, width, padding, pool):
    drawn = zip(*(arguments(inputs, width) for _ in range(2)), strict=True)
    stacked = [torch.stack(tensors) for tensors in drawn]
    options = {"running": None, "training": True, "padding": padding, "pool": pool}

    def apart(*tensors):
        return torch.cat([textbook(*own, **options) for own in zip(*tensors, strict=True)], 1)

    def together(maps, *weights):
        joined = patches_of(maps, padding) if inputs == 3 else maps.transpose(0, 1).flatten(1, 2)
        return conv_block(joined, *(weight.flatten(0, 1) for weight in weights), **options)

    def outcome(block, *destination):
        tensors = moved(stacked, *destination)
        leaves = [tensor.requires_grad_() for tensor in tensors[1 if inputs == 3 else 0 :]]
        return derivatives(block(*tensors), leaves)

    assert_near(outcome(together, device), outcome(apart, torch.float64))


@pytest.mark.parametrize(
    ("device", "first_order"),
    [("pytorch", False), ("pytorch", True), pytest.param("triton", False, marks=pytest.mark.slow)],
    indirect=["device"],
)
def test_maml_adapts_episodes_together_as_it_does_apart(device, first_order, monkeypatch):
    monkeypatch.setattr("metamargin.methods.maml.INNER_STEPS", 2)
    run = small_run("maml", image_size=17, options={"first_order": first_order})
    start = building.build(run, SHAPE.way, "float32")
    for block in start.backbone:
        block.scale.detach().normal_()
    support, queries = torch.randn(2, 2, 6, 3, 17, 17)

    def outcome(together, *destination):
        model = copy.deepcopy(start).to(*destination)
        model.episodes_together = lambda *_: together
        tensors = support, torch.tensor(SHAPE.support_labels), queries
        scores = model.score(*moved(tensors, *destination))
        return [scores, *torch.autograd.grad(squared_error([scores]), [*model.parameters()])]

    assert_near(outcome(2, device), outcome(1, torch.float64), 2e-4)


def test_gradient_reaches_images_that_ask_for_it(device):
    assert_matches_textbook(arguments(3), device, first=False)


@pytest.mark.parametrize("inputs", [3, 64])
def test_any_strides(device, inputs):
    maps, weight, _, _ = moved(arguments(inputs, size=(4, 12)), device)
    weight = weight.contiguous(memory_format=torch.channels_last)
    tensors = [maps[..., ::2], weight, *torch.randn(64, 2).to(device).T]
    found = ours(*tensors, None, **TRAINING)
    assert_near([found], [textbook(*moved(tensors, CPU, torch.float64), None, **TRAINING)])
    assert found.is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("pool", [True, False])
@pytest.mark.parametrize("inputs", [3, 64])
def test_evaluation_without_gradients(device, inputs, pool):
    tensors = [*arguments(inputs), torch.randn(64), torch.rand(64) + 0.5]

    def evaluate(block, *destination):
        *parameters, mean, var = moved(tensors, *destination)
        return [block(*parameters, Running(mean, var, 0.1), training=False, padding=1, pool=pool)]

    with torch.inference_mode():
        assert_near(evaluate(ours, device), evaluate(textbook, torch.float64))


def test_first_of_tied_maxima_gets_the_gradient(device):
    maps, *parameters = arguments(64, None)
    assert_matches_textbook([maps.round(), *parameters], device)


def test_flat_images_tie_without_counting_twice(device):
    maps, *parameters = arguments(3, size=(2, 2))
    assert_matches_textbook([functional.interpolate(maps, scale_factor=5), *parameters], device)


def test_statistics_survive_a_large_mean(device):
    maps, _, scale, shift = moved(arguments(64, None), device)
    running = Running(torch.zeros_like(scale), torch.ones_like(scale), 1.0)
    norm_block(maps + 1000, scale, shift, running, training=True, pool=True)
    assert_near([running.var], [maps.var((0, 2, 3))], 1e-3)


@each_kind
def test_bfloat16(device, inputs, outputs):
    if device.type == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("this card has no bfloat16")
    tensors = moved(arguments(inputs, outputs, (9, 7), 3), torch.bfloat16)
    expected = outcomes(textbook, tensors, CPU, torch.float64)
    with torch.autocast(device.type, torch.bfloat16):
        found = outcomes(ours, tensors, device)
    assert found[2].dtype == torch.bfloat16
    assert {tensor.dtype for tensor in found[:2] + found[3:]} == {torch.float32}
    assert_near(found[:3], expected[:3], 0.01)
    # Rounding changes which value a few windows keep, and their whole gradient moves with it.
    assert_near(found[3:], expected[3:], 0.15)


@on("triton")
def test_tf32_rounds_to_the_nearest(device, monkeypatch):
    """Cutting the last bits off would shrink the result by 7e-4."""
    monkeypatch.setattr("metamargin.kernels.triton.first_block.precision_of", lambda *_: "tf32")
    maps, weight = torch.rand(2, 3, 8, 8), torch.rand(64, 3, 3, 3)
    found = convolve_and_pool(maps.to(device), weight.to(device), 0).cpu()
    errors = found / torch.max_pool2d(torch.conv2d(maps.double(), weight.double()), 2) - 1
    assert errors.mean().abs() < 5e-5 and 1e-5 < errors.std() < 2e-4


def test_float64(device):
    tensors = arguments(64)
    expected = outcomes(textbook, tensors, CPU, torch.float64)
    assert_near(outcomes(ours, tensors, device, torch.float64), expected, 1e-12)


@each_kind
def test_reads_no_value_on_another_device(device, inputs, outputs):
    output = ours(*moved(arguments(inputs, outputs), "meta"), None, **TRAINING)
    assert output.shape == (2, 64, 2, 3)


@on("c", "triton")
@each_kind
def test_usual_blocks_are_never_normalised_by_pytorch(device, inputs, outputs, monkeypatch):
    monkeypatch.delattr(functional, "batch_norm")
    monkeypatch.delattr(torch, "native_batch_norm")
    assert ours(*moved(arguments(inputs, outputs), device), None, **TRAINING).isfinite().all()


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize("training", [True, False])
@each_kind
def test_nan_is_not_hidden(device, inputs, outputs, training, bfloat16):
    maps, weight, scale, shift = moved(arguments(inputs, outputs), device)
    maps[1, 2, 2, 2] = torch.nan
    running = Running(torch.zeros_like(scale), torch.ones_like(scale), 0.1)
    with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
        output = ours(maps, weight, scale, shift, running, **TRAINING | {"training": training})
    assert output[1, 2, 1, 1].isnan()
    assert output[0].isnan().any() == training


@pytest.mark.parametrize("inputs", [3, 64])
def test_repeats_bit_for_bit(device, inputs, monkeypatch):
    torch.set_num_threads(3)
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    tensors = arguments(inputs, size=(84, 84) if device.type == "cuda" else (4, 5), count=3)
    assert_near(outcomes(ours, tensors, device), outcomes(ours, tensors, device), tolerance=0)


@on("c")
@pytest.mark.parametrize("inputs", [3, 64])
def test_several_threads(device, inputs):
    torch.set_num_threads(3)
    assert_matches_textbook(arguments(inputs, size=(9, 7), count=3), device)


@pytest.mark.parametrize("position", [1, 2, 3])
@pytest.mark.parametrize("inputs", [3, 64])
def test_mismatched_parameters_are_refused(device, inputs, position):
    tensors = moved(arguments(inputs), device)
    tensors[position] = tensors[position][:32]
    with pytest.raises(RuntimeError):
        ours(*tensors, None, **TRAINING)


@on("triton")
@pytest.mark.parametrize("episodes", [1, 2])
def test_parameters_that_do_not_fit_the_patches_are_refused(device, episodes):
    maps, weight, scale, shift = moved(arguments(3), device)
    patches = patches_of(torch.stack([maps] * episodes), padding=1)
    with pytest.raises(ValueError, match="64 channels for each"):
        conv_block(patches, weight, scale, shift[: 32 * episodes], None, **TRAINING)


@pytest.mark.parametrize("channels", [3, 64])
def test_pooling_ahead_of_the_normalisation_keeps_negative_values(device, channels):
    maps, weight, _, _ = arguments(channels, size=(9, 7))

    def outcome(block, *destination):
        images, filters = moved([maps, weight], *destination)
        return derivatives(block(images, filters.requires_grad_()), [filters])

    expected = outcome(lambda *pair: torch.max_pool2d(torch.conv2d(*pair), 2), torch.float64)
    assert expected[0].min() < 0
    assert_near(outcome(lambda *pair: convolve_and_pool(*pair, 0), device), expected)
