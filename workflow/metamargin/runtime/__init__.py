"""The machine, its devices, and the project's own files."""
