"""The bounds in a study's reports."""
