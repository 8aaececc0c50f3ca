"""Few-shot image classification with margin losses."""

__version__ = "0.1.0"
