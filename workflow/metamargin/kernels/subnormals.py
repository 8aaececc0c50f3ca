"""A setting of the processor that keeps training from slowing down as a model grows sure."""

import torch


def flush_subnormals() -> None:
    """Count float32 numbers under 1.2e-38 as zero, in this thread and in those that it starts.

    A sharp softmax is full of them, and Intel's processors multiply them many times more slowly.
    Threads that PyTorch has already started keep their setting, so call this before computing.
    """
    torch.set_flush_denormal(True)
