# GIT_SSH_COMMAND. It goes inside single quotes, so it may hold none.
# ssh refuses a key of its user that a group can read, so it gets a private copy.
key=$(mktemp 2>/dev/null || mktemp -p /dev/shm) || exit
cat "$BROKER_GIT_SSH/key" >"$key"
hosts=$BROKER_GIT_SSH/known_hosts checking=yes
[ -s "$hosts" ] || hosts=${key%/*}/broker-known-hosts checking=accept-new
ssh -i "$key" -o IdentitiesOnly=yes -o BatchMode=yes -o StrictHostKeyChecking=$checking -o UserKnownHostsFile="$hosts" "$@"
code=$?
rm -f "$key"
exit $code
