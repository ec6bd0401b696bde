# Twelve jobs of one GPU each. The sandbox has eight GPUs, so four jobs wait for their turn.
#
#   broker sandbox -- broker submit --wait examples/sweep.yaml

- &trial
  name: lr-0.1-seed-1
  resources:
    accelerators: [L4:1, H100:1]  # in order of preference
  envs: {LR: 0.1, SEED: 1}
  run: |
    echo "Training with lr=$LR and seed=$SEED on $BROKER_CONTEXT"
    sleep 3
- {<<: *trial, name: lr-0.1-seed-2, envs: {LR: 0.1, SEED: 2}}
- {<<: *trial, name: lr-0.1-seed-3, envs: {LR: 0.1, SEED: 3}}
- {<<: *trial, name: lr-0.03-seed-1, envs: {LR: 0.03, SEED: 1}}
- {<<: *trial, name: lr-0.03-seed-2, envs: {LR: 0.03, SEED: 2}}
- {<<: *trial, name: lr-0.03-seed-3, envs: {LR: 0.03, SEED: 3}}
- {<<: *trial, name: lr-0.01-seed-1, envs: {LR: 0.01, SEED: 1}}
- {<<: *trial, name: lr-0.01-seed-2, envs: {LR: 0.01, SEED: 2}}
- {<<: *trial, name: lr-0.01-seed-3, envs: {LR: 0.01, SEED: 3}}
- {<<: *trial, name: lr-0.003-seed-1, envs: {LR: 0.003, SEED: 1}}
- {<<: *trial, name: lr-0.003-seed-2, envs: {LR: 0.003, SEED: 2}}
- {<<: *trial, name: lr-0.003-seed-3, envs: {LR: 0.003, SEED: 3}}
