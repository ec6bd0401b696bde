# One connection of the job's owner, on stdin and stdout. $1 is their public key and $2 the user
# that they ask for. With neither, it only prints the user to ask for.
. /var/run/broker/ssh/prepare
if [ $# = 0 ]; then echo "$user"; exit; fi
[ "$2" = "$user" ] || refuse "The job runs as $user, not as $2. Write $user@ before its host name."
(
  umask 077
  grep -qxF "$1" "$state/owners" 2>/dev/null || echo "$1" >>"$state/owners"
  [ ! -e "$state/host" ] || exit 0
  "$keygen" -q -t ed25519 -N '' -C '' -f "$state/host.$$" </dev/null && mv "$state/host.$$" "$state/host"
) >&2 || exit
exec "$sshd" -i -e -f "$state/config" -h "$state/host" -o "AuthorizedKeysFile $state/owners"
