"""Hao et al. (2019)."""
