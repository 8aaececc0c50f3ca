# snakemake --profile profiles/slurm
# The rules ask for their own GPU, cores, memory and time. See docs/cluster.md.

default-resources:
  # Your site's names. Without them, the cluster's defaults hold.
  # slurm_account: my-account
  # slurm_partition: gpu
  # For the jobs that declare nothing themselves.
  mem_mb: 4000
  runtime: 120

executor: slurm
# The most jobs in the queue at once.
jobs: 50
# Small steps run on the login node, with this many cores.
local-cores: 2
# A preempted job goes back in the queue, and resumes from its checkpoint.
slurm-requeue: true
# So does one that reaches its time limit, or whose node fails.
retries: 3
# `sacct`, the default, waits for ever on a cluster that keeps no accounts.
slurm-status-command: squeue
# A shared file system may take this many seconds to show a node's files.
latency-wait: 60
