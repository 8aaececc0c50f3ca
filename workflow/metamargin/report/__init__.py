"""From the records of evaluations and measurements to a study's reports. Start at `outputs`.

Only the figures and the page import more than the standard library, so Snakemake itself can
write the partial tables after a failure.
"""
