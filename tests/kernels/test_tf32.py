"""Choosing a precision leaves torch's own switches usable."""

import pytest
import torch

from metamargin import kernels


@pytest.mark.parametrize("precision", ["float32", "tf32"])
def test_a_plugin_can_turn_cudnn_off_inside_a_step(precision):
    before = torch.backends.cudnn.conv.fp32_precision
    with kernels.convolutions_in(precision), torch.backends.cudnn.flags(enabled=False):
        assert not torch.backends.cudnn.enabled
    assert torch.backends.cudnn.conv.fp32_precision == before
