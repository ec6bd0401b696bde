# Read by each rank of several, just before its run: starts sshd, and makes `ssh PEER` ask nothing.
if (
  . /var/run/broker/ssh/prepare
  (
    umask 077
    # ssh refuses a key that others can read, as they can the mounted one.
    cat "$here/key" >"$state/key"
    echo "broker-ranks $(cat "$here/key.pub")" >"$state/known_hosts"
    rank=0 names=
    for address in $SKYPILOT_NODE_IPS; do
      printf 'Host rank-%s\nHostName %s\n' $rank "$address"
      rank=$((rank + 1)) names="$names $address"
    done >"$state/peers"
    # A peer listens only once its own setup is done, so ssh tries again each second.
    cat >>"$state/peers" <<END
    Host rank-* $names
    Port 2222
    User $user
    IdentityFile $state/key
    IdentitiesOnly yes
    BatchMode yes
    HostKeyAlias broker-ranks
    UserKnownHostsFile $state/known_hosts
    StrictHostKeyChecking yes
    CheckHostIP no
    ConnectionAttempts 1800
END
    printf 'Include %s\n' "$state/peers" '~/.ssh/config' /etc/ssh/ssh_config >"$state/ssh_config"
    # On the PATH, because the home may be read-only, or a volume that outlives the job.
    mkdir "$state/bin"
    ssh=$(command -v ssh) || exit 0
    printf '#!/bin/sh\nexec "%s" -F %s "$@"\n' "$ssh" "$state/ssh_config" >"$state/bin/ssh"
    chmod u+x "$state/bin/ssh"
  ) || exit
  "$sshd" -E "$state/log" -f "$state/config" -h "$state/key" -p 2222 -o "AuthorizedKeysFile $here/key.pub" ||
    refuse "sshd did not start: $(cat "$state/log")"
); then
  export PATH="/var/run/broker/ssh-state/bin:$PATH"
else
  echo "So the ranks cannot reach each other by SSH." >&2
fi
