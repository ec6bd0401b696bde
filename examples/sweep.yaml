# Twelve jobs of one GPU each. The sandbox has eight GPUs, so four jobs wait for their turn.
#
#   broker sandbox -- sh examples/best-model.sh

name: train
group: demo
resources:
  accelerators: [L4:1, H100:1]  # in order of preference
matrix:
  LR: [0.1, 0.03, 0.01, 0.003]
  SEED: [1, 2, 3]
outputs: [model.txt]
run: |
  echo "Training with lr=$LR and seed=$SEED on $BROKER_CONTEXT"
  sleep 3
  loss=$(awk "BEGIN { print 0.1 + log($LR / 0.02) ^ 2 / 10 + $SEED / 100 }")
  echo "the weights for lr=$LR and seed=$SEED" > model.txt
  echo "{\"loss\": $loss}" > "$BROKER_RESULT"
