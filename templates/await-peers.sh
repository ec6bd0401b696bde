# An init container. The job's own variables are filled in only after this has ended.
trap 'exit 143' TERM
until [ -s "$BROKER_PEERS/addresses" ]; do sleep 0.2 2>/dev/null || sleep 1; done
