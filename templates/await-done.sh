# A container whose end tells the worker that this rank's run has succeeded.
trap 'exit 143' TERM
until [ -e "$BROKER_SIGNALS/done" ]; do sleep 1 & wait $!; done
