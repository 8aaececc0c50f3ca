# snakemake --profile profiles/slurm
# The rules ask for their own GPU, cores, memory and time. See docs/cluster.md.

default-resources:
  # Your site's names. Without them, the cluster's defaults hold.
  # slurm_account: my-account
  # slurm_partition: standard
  # For the jobs that declare nothing themselves.
  mem_mb: 4000
  runtime: 120

# Your site's way to ask for a GPU, if `--gpus=1` on the partition above is not it. Uncomment the
# block, and keep the lines that you need.
# set-resources:
#   train_run: &gpu_request
#     slurm_partition: gpu
#     gpu_model: a100  # gives --gpus=a100:1. Or, for --gres, these two lines:
#     gres: "gpu:1"
#     gpu: 0
#   evaluate_model: *gpu_request
#   measure_model: *gpu_request

executor: slurm
# The most jobs in the queue at once.
jobs: 50
# Small steps run on the login node, with this many cores.
local-cores: 2
# A preempted job goes back in the queue, and resumes from its checkpoint.
slurm-requeue: true
# One that is cancelled, reaches its time limit or fails is submitted again, this many times.
retries: 3
# `sacct`, the default, waits for ever on a cluster that keeps no accounts.
slurm-status-command: squeue
# A shared file system may take this many seconds to show a node's files.
latency-wait: 60
