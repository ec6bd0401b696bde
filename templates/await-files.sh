# An init container. The worker unpacks the job's uploads in it, and then marks them as done.
trap 'exit 143' TERM
until [ -e "$BROKER_FILES/done" ]; do sleep 0.1 2>/dev/null || sleep 1 2>/dev/null; done
