"""The feature extractors, one file for each."""
