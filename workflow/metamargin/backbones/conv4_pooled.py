"""Conv-4 as FEAT has it (Ye, Hu, Zhan and Sha, 2020), with each channel's maximum as a feature."""

from torch import nn

from metamargin.backbones.conv4 import Conv4

cost = {"milliseconds": 1.7, "training_mb": 7, "inference_mb": 4.9, "weight_mb": 1}


def backbone() -> nn.Module:
    """Build Conv-4, whose map is then pooled to 64 features at any image size."""
    return Conv4().extend([nn.AdaptiveMaxPool2d(1), nn.Flatten()])
