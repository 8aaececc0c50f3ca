"""The backbone, and one file per method."""
