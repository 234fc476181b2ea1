# brl run --profile slurm. The working folder and the Python environment must be on a file system
# that the nodes share. For an account or a partition, copy this folder and add, for example:
#   default-resources: { slurm_account: my_lab, slurm_partition: short }
executor: slurm
jobs: 100
latency-wait: 60
retries: 1 # with twice the memory and time, from its checkpoint
slurm-init-seconds-before-status-checks: 5
# This works without Slurm's accounting. Where MinJobAge is under 120 seconds, use sacct.
slurm-status-command: squeue
