#!/bin/sh
# Starts a durable Redis with the users of users.conf, and its data in the current folder.
# Passwords come from the environment, and only their hashes are written. Arguments go to Redis.
# With OPERATOR_PASSWORD, the users are kept in users.acl beside the data, so that more can be added.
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

if [ -n "${OPERATOR_PASSWORD-}" ]; then
    operator=$(hash_of OPERATOR_PASSWORD "$OPERATOR_PASSWORD")
    operator=$(sed -e "s/OPERATOR_HASH/$operator/" -e "s/PREFIX/$prefix/g" "$(dirname "$0")/operator.conf")
    data=. previous=
    for argument; do
        [ "$previous" != --dir ] || data=$argument
        previous=$argument
    done
    # The shipped users are written afresh. Those that were added since stay as Redis saved them.
    added=
    [ ! -e "$data/users.acl" ] ||
        added=$(sed -E '/^user (default|broker-(worker|client|monitor|operator)) /d' "$data/users.acl")
    (umask 077 && printf '%s\n' "$users" "$operator" "$added" | grep '^user ' >"$data/users.acl.new")
    mv "$data/users.acl.new" "$data/users.acl"
    users="aclfile users.acl"
fi

exec redis-server - "$@" <<END
appendonly yes
appendfsync always
save ""
maxmemory-policy noeviction
$users
END
