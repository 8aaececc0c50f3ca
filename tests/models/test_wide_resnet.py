"""WRN-28-10 against its definition, written out layer by layer."""

import torch
import torch.nn.functional as F

from metamargin.backbones.wrn28 import WideResNet


def test_it_is_the_pre_activation_network_with_its_shortcuts():
    network, images = WideResNet(), torch.randn(2, 3, 8, 8)
    weights = iter(network.parameters())

    def activate(maps):
        return F.batch_norm(maps, None, None, next(weights), next(weights), training=True).relu()

    maps = F.conv2d(images, next(weights), padding=1)
    for first_stride in (1, 2, 2):
        for block in range(4):
            stride, active = 1 if block else first_stride, activate(maps)
            residual = activate(F.conv2d(active, next(weights), stride=stride, padding=1))
            residual = F.conv2d(residual, next(weights), padding=1)
            maps = residual + (maps if block else F.conv2d(active, next(weights), stride=stride))
    torch.testing.assert_close(network(images), activate(maps), atol=1e-3, rtol=1e-3)
