# A sidecar, after bucket-access.sh. It exits with 0 only if all that the job wrote is in the bucket.
point=$BROKER_WORK/bucket
# A mount that outlives its rclone would keep the node from ever removing the pod.
unmount() { umount -l "$point" 2>/dev/null; }
unsent() { grep -rqs '"Dirty": true' "$RCLONE_CACHE_DIR/vfsMeta"; }
unmount
# After a restart, a new mount would not reach the job. The worker is about to stop the pod.
if [ -e "$BROKER_WORK/started" ]; then
  while :; do sleep 3600 & wait $!; done
fi
: >"$BROKER_WORK/started"
reach
mkdir -p "$point"
rclone mount "$remote" "$point" --allow-other --umask 0 --file-perms 0777 \
  --dir-cache-time 10s --vfs-write-back 1s &
rclone=$! stopping=
trap 'stopping=1' TERM
wait $rclone
code=$?
# First, in case time runs out. The job's own bind mount keeps rclone going.
unmount
[ -n "$stopping" ] || fail "rclone's mount ended with code $code. $(said)"
: >>"$log"
old=$(wc -c <"$log")
while unsent; do
  kill -0 $rclone && ! tail -c "+$((old + 1))" "$log" | grep -qE 'upload try #([3-9]|[0-9]{2})' ||
    fail "not all that the job wrote was uploaded. $(said)"
  sleep 0.2 & wait $!
done
exit 0
