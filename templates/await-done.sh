# A container whose end tells the worker that this rank's run has succeeded.
# As a sidecar it is then started again, and stays, so that the pod is Ready.
if [ -e "$BROKER_SIGNALS/told" ]; then
  trap 'exit 0' TERM
  while :; do sleep 3600 & wait $!; done
fi
trap 'exit 143' TERM
until [ -e "$BROKER_SIGNALS/done" ]; do sleep 1 & wait $!; done
true 2>/dev/null >"$BROKER_SIGNALS/told"
exit 0
