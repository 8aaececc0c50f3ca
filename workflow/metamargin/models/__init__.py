"""The backbones, and one file per method."""
