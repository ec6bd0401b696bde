#!/bin/sh
# Starts a durable Redis with the users of users.conf, and its data in the current folder.
# Passwords come from the environment, and only their hashes are written. Arguments go to Redis.
set -eu

die() { echo "start.sh: $*" >&2; exit 2; }

# hash_of VARIABLE VALUE. printf is built into the shell, so no command line shows the value.
hash_of() {
    case $2 in
        *[!A-Za-z0-9._~-]*) die "$1 goes into a URL, so it may hold only letters, digits and ._~-" ;;
    esac
    [ "${#2}" -ge 16 ] || die "set $1 to at least 16 characters"
    printf %s "$2" | sha256sum | cut -c1-64
}

prefix=${BROKER_PREFIX:-broker}
case $prefix in
    *[!A-Za-z0-9_.:-]*) die "BROKER_PREFIX may hold only letters, digits and _.:-" ;;
esac
worker=$(hash_of WORKER_PASSWORD "${WORKER_PASSWORD-}")
client=$(hash_of CLIENT_PASSWORD "${CLIENT_PASSWORD-}")
monitor=$(hash_of MONITOR_PASSWORD "${MONITOR_PASSWORD-}")

# On a line of its own, so that a failure stops us: with no users, Redis would admit anyone.
users=$(sed -e "s/WORKER_HASH/$worker/" -e "s/CLIENT_HASH/$client/" -e "s/MONITOR_HASH/$monitor/" \
    -e "s/PREFIX/$prefix/g" "$(dirname "$0")/users.conf")

exec redis-server - "$@" <<END
appendonly yes
appendfsync always
save ""
maxmemory-policy noeviction
$users
END
