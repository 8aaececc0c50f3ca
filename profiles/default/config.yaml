# Snakemake applies this profile by itself, on top of any other.

# One failed run does not stop the rest.
keep-going: true
# A job that was killed starts again, from its checkpoint.
rerun-incomplete: true
# Editing a rule or the environment, or dropping --use-conda, repeats no job.
rerun-triggers: [mtime]
# The default scheduler starts a solver for every job, and takes seconds on a large study.
scheduler: greedy
# All but `source-cache`, which Snakemake would keep in the home, and that may be read-only.
shared-fs-usage:
  - input-output
  - persistence
  - software-deployment
  - software-deployment-cache
  - sources
  - storage-local-copies
