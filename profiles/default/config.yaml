# Snakemake applies this profile by itself, on top of any other.

# One failed run does not stop the rest.
keep-going: true
# A job that was killed starts again, from its checkpoint.
rerun-incomplete: true
# Editing a rule or the environment, or dropping --use-conda, repeats no job.
rerun-triggers: [mtime]
# The default scheduler starts a solver for every job, and takes seconds on a large study.
scheduler: greedy
