# An init container, after bucket-access.sh. What it copies is writable, whoever the job runs as.
umask 0
reach
run copyto "$remote" "$BROKER_WORK/bucket" || fail "$(said)"
# A store has no folders, so a mistyped path is no error to rclone. Only a whole bucket may be empty.
case $remote in
  */*) [ -f "$BROKER_WORK/bucket" ] || [ -n "$(ls -A "$BROKER_WORK/bucket")" ] || fail "there is nothing at this path" ;;
  *) mkdir -p "$BROKER_WORK/bucket" ;;
esac
