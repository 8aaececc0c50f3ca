"""The table as a value, and its LaTeX, HTML and text."""
