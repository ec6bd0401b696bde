name: resumable
num_nodes: 2
resources: {accelerators: "L4:1", image_id: "docker:pytorch/pytorch"}
workdir: examples/resume
volumes:
  /checkpoints: {name: team-disk, sub_path: runs/$BROKER_JOB_ID}
envs: {CHECKPOINTS: /checkpoints, STEPS: 10000}
grace_period: 2m
run: >
  torchrun --nnodes "$NUM_NODES" --nproc-per-node "$NUM_GPUS_PER_NODE" --node-rank "$RANK"
  --master-addr "$MASTER_ADDR" --master-port "$MASTER_PORT" train.py
