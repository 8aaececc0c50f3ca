"""The blocks against the textbook sequence of operations in float64."""

import pytest
import torch
from torch.nn import functional

from metamargin.kernels import Running, conv_block, convolve_and_pool, norm_block

pytestmark = pytest.mark.usefixtures("each_route")


def textbook(maps, weight, scale, shift, running, *, training, padding, pool):
    if weight is not None:
        maps = functional.conv2d(maps, weight, padding=padding)
    mean, var, momentum = running or (None, None, 0.0)
    maps = functional.batch_norm(maps, mean, var, scale, shift, training, momentum).relu()
    return functional.max_pool2d(maps, 2) if pool else maps


def product(maps, weight, scale, shift, running, *, training, padding, pool):
    if weight is None:
        return norm_block(maps, scale, shift, running, training=training, pool=pool)
    return conv_block(
        maps, weight, scale, shift, running, training=training, padding=padding, pool=pool
    )


def arguments(inputs, outputs=64, size=(9, 7), count=3):
    """Return maps, weight, scale and shift; no weight if `outputs` is None."""
    maps = torch.randn(count, inputs, *size) + 0.5
    weight = torch.randn(outputs, inputs, 3, 3) / inputs**0.5 / 3 if outputs else None
    scale, shift = torch.randn(2, outputs or inputs)
    scale[:2], shift[:2] = 0, torch.tensor([0.5, -0.5])
    return [maps, weight, scale, shift]


def outcomes(block, tensors, dtype=torch.float32, *, constant_maps=False, **options):
    """Return the output, the running statistics, and gradients of the first and second order."""
    tensors = [None if t is None else t.to(dtype, copy=True) for t in tensors]
    leaves = [t.requires_grad_() for t in tensors[constant_maps:] if t is not None]
    steps = torch.linspace(0.5, 1.5, len(tensors[2]), dtype=dtype)
    running = Running(steps - 1, steps, 0.3)
    output = block(*tensors, running, **{"training": True, "padding": 1, "pool": True} | options)
    first = torch.autograd.grad(squared_error([output]), leaves, create_graph=True)
    second = torch.autograd.grad(squared_error(first), leaves)
    return [output, running.mean, running.var, *first, *second]


def squared_error(tensors):
    generator = torch.Generator().manual_seed(1)
    return sum((t - torch.randn(t.shape, generator=generator)).square().sum() for t in tensors)


def assert_near(found, expected, tolerance=5e-5):
    for index, (one, other) in enumerate(zip(found, expected, strict=True)):
        assert one.shape == other.shape
        assert (one - other).norm() <= tolerance * other.norm(), f"outcome {index}"


def assert_matches_textbook(tensors, **options):
    expected = outcomes(textbook, tensors, torch.float64, **options)
    assert_near(outcomes(product, tensors, **options), expected)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("pool", [True, False])
@pytest.mark.parametrize("padding", [0, 1])
@pytest.mark.parametrize("inputs", [3, 64])
def test_conv_block(inputs, padding, pool, training):
    options = {"padding": padding, "pool": pool, "training": training}
    assert_matches_textbook(arguments(inputs), constant_maps=inputs == 3, **options)


@pytest.mark.parametrize("pool", [True, False])
def test_norm_block(pool):
    assert_matches_textbook(arguments(64, None), pool=pool)


@pytest.mark.parametrize(
    ("inputs", "outputs", "size", "count"),
    [
        (3, 128, (4, 133), 2),
        (3, 64, (2, 2), 5),
        (64, 64, (18, 21), 2),
        (64, 64, (2, 2), 5),
        (64, 128, (4, 5), 1),
        (128, 64, (8, 8), 2),
        (5, 7, (6, 6), 2),
    ],
)
def test_other_shapes(inputs, outputs, size, count):
    assert_matches_textbook(arguments(inputs, outputs, size, count), constant_maps=inputs == 3)


def test_gradient_reaches_images_that_ask_for_it():
    assert_matches_textbook(arguments(3))


@pytest.mark.parametrize("inputs", [3, 64])
def test_any_strides(inputs):
    maps, weight, _, _ = arguments(inputs, size=(8, 16))
    weight = weight.contiguous(memory_format=torch.channels_last)
    tensors = [maps[..., ::2], weight, *torch.randn(64, 2).T]
    options = {"training": True, "padding": 1, "pool": True}
    found = product(*tensors, None, **options)
    assert_near([found], [textbook(*tensors, None, **options)])
    assert found.is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("pool", [True, False])
@pytest.mark.parametrize("inputs", [3, 64])
def test_evaluation_without_gradients(inputs, pool):
    tensors = arguments(inputs)
    running = Running(torch.randn(64), torch.rand(64) + 0.5, 0.1)
    options = {"training": False, "padding": 1, "pool": pool}
    expected = textbook(*tensors, running, **options)
    with torch.inference_mode():
        assert_near([product(*tensors, running, **options)], [expected])


def test_first_of_tied_maxima_gets_the_gradient():
    maps, *parameters = arguments(64, None)
    assert_matches_textbook([maps.round(), *parameters])


def test_flat_images_tie_without_counting_twice():
    maps, *parameters = arguments(3, size=(2, 2))
    maps = functional.interpolate(maps, scale_factor=6)
    assert_matches_textbook([maps, *parameters], constant_maps=True)


def test_statistics_survive_a_large_mean():
    maps, _, scale, shift = arguments(64, None)
    running = Running(torch.zeros(64), torch.ones(64), 1.0)
    norm_block(maps + 1000, scale, shift, running, training=True, pool=True)
    assert_near([running.var], [maps.var((0, 2, 3))], 1e-3)


@pytest.mark.parametrize(("inputs", "outputs"), [(3, 64), (64, 64), (64, None)])
def test_bfloat16(inputs, outputs):
    tensors = [t if t is None else t.bfloat16().float() for t in arguments(inputs, outputs)]
    expected = outcomes(textbook, tensors, torch.float64, constant_maps=inputs == 3)
    with torch.autocast("cpu", torch.bfloat16):
        found = outcomes(product, tensors, constant_maps=inputs == 3)
    assert [t.dtype for t in found] == [torch.bfloat16] + [torch.float32] * (len(found) - 1)
    assert_near(found[:3], expected[:3], 0.01)
    # Rounding changes which value a few windows keep, and their whole gradient moves with it.
    assert_near(found[3:], expected[3:], 0.15)


def test_reads_no_value_on_another_device():
    tensors = [tensor.to("meta") for tensor in arguments(64)]
    assert product(*tensors, None, training=True, padding=1, pool=True).shape == (3, 64, 4, 3)


def test_float64():
    tensors = arguments(64)
    expected = outcomes(textbook, tensors, torch.float64)
    assert_near(outcomes(product, tensors, torch.float64), expected, 1e-12)


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(("inputs", "outputs"), [(3, 64), (64, 64), (64, None)])
def test_nan_is_not_hidden(inputs, outputs, training, bfloat16):
    tensors = arguments(inputs, outputs)
    tensors[0][1, 2, 2, 2] = torch.nan
    running = Running(torch.zeros(64), torch.ones(64), 0.1)
    with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
        output = product(*tensors, running, training=training, padding=1, pool=True)
    assert output[1, 2, 1, 1].isnan()
    assert output[0].isnan().any() == training


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("inputs", [3, 64])
def test_repeats_bit_for_bit(inputs, threads, request):
    before = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(before))
    torch.set_num_threads(threads)
    tensors = arguments(inputs)
    runs = [outcomes(product, tensors, constant_maps=inputs == 3) for _ in range(2)]
    assert_near(*runs, tolerance=0)
    assert_near(runs[0], outcomes(textbook, tensors, torch.float64, constant_maps=inputs == 3))


@pytest.mark.parametrize("position", [1, 2, 3])
@pytest.mark.parametrize("inputs", [3, 64])
def test_mismatched_parameters_are_refused(inputs, position):
    tensors = arguments(inputs)
    tensors[position] = tensors[position][:32]
    with pytest.raises(RuntimeError):
        product(*tensors, None, training=True, padding=1, pool=True)


@pytest.mark.parametrize("channels", [3, 64])
def test_pooling_ahead_of_the_normalisation_keeps_negative_values(channels):
    maps, weight = (
        torch.randn(3, channels, 13, 11),
        torch.randn(64, channels, 3, 3).requires_grad_(),
    )
    ours = convolve_and_pool(maps, weight, 0)
    plain = torch.max_pool2d(torch.conv2d(maps, weight), 2)
    assert plain.min() < 0
    gradient = torch.randn_like(plain)
    found, expected = (
        (each, *torch.autograd.grad(each, weight, gradient)) for each in (ours, plain)
    )
    torch.testing.assert_close(found, expected, atol=2e-3, rtol=1e-3)
