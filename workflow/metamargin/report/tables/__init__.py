"""The LaTeX tables."""
