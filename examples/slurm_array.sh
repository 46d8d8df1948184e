#!/bin/bash
# Eight workers of one study. From this directory, with ASKTELL_TARGET naming a server or a Postgres database:
#     sbatch slurm_array.sh
#SBATCH --array=0-7
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120

target=${ASKTELL_TARGET:?name a server that the nodes can reach}

# On SIGTERM, asktell ends the program and releases the trial. `--requeue` covers preemption and node failure,
# but not the time limit, which USR1 announces. `scancel` sends SIGTERM, so a cancelled task stays cancelled.
requeue=false
trap 'requeue=true; kill -TERM $!' USR1
trap 'kill -TERM $!' TERM

# The name survives a requeue, so the task gets its own trial back and finds its checkpoint.
asktell run train.toml --target "$target" \
    --worker "slurm-$SLURM_ARRAY_JOB_ID-$SLURM_ARRAY_TASK_ID" --grace 20 \
    -- python train.py --rate={rate} --width={width} --decay={decay} \
    --checkpoint=checkpoints/{trial_key}.pickle &

# A trapped signal interrupts `wait` while the worker is still running.
while wait $!; status=$?; kill -0 $! 2>/dev/null; do :; done

if $requeue && [ "$status" -ne 0 ]; then
    scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"
fi
exit "$status"
