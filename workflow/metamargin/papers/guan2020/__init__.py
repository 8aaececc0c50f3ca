"""Guan, Lu, Xiang and Hospedales (2020)."""
