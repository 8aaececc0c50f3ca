"""From per-episode results to tables and figures.

Only the figures import more than the standard library, so Snakemake itself can write the
partial tables after a failure.
"""
