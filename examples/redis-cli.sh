#!/bin/bash
# The protocol (docs/protocol.md) with redis-cli and coreutils alone.
#
#   redis-cli.sh submit JOB_AS_JSON    prints the job's id
#   redis-cli.sh state ID
#   redis-cli.sh cancel ID
#   redis-cli.sh wait ID               prints the job's final event
#
# A job with a `key` has another id: node.mjs shows how to work it out.
set -euo pipefail

url=${BROKER_REDIS_URL:-redis://localhost:6379/0}
prefix=${BROKER_PREFIX:-broker}
owner=${BROKER_USER:-$(id -un)}

# redis-cli needs a user's name before a password.
redis() { redis-cli -e --raw --no-auth-warning -u "${url/:\/\/:/://default:}" "$@"; }

# One line of text in double quotes, which JSON and redis-cli read alike.
quoted() { printf '"%s"' "$(printf %s "$1" | tr '\n\t\r' '   ' | sed 's/[\\"]/\\&/g')"; }

# push FUNCTION BODY SCORE [JOB_ID]
push() {
    local arq_id=$prefix:$command_id command payload
    command="{\"version\":1,\"id\":\"$command_id\",\"owner\":$(quoted "$owner"),\"time\":$now,\"body\":$(quoted "$2")}"
    payload="{\"t\":null,\"f\":\"$1\",\"a\":[$command],\"k\":{},\"et\":${now}000}"
    local answers
    answers=$(redis <<END
MULTI
SET arq:job:$arq_id $(quoted "$payload")
ZADD $prefix:commands $3 $arq_id
${4:+HSET $prefix:inbox $4 $arq_id}
PUBLISH $prefix:pushed $prefix:commands
EXEC
END
    )
    # Reading from stdin, redis-cli exits with 0 whatever Redis says. PUBLISH answers a number.
    [[ ${answers##*$'\n'} =~ ^[0-9]+$ ]] || { echo "Not sent: $answers" >&2; exit 1; }
}

now=$(date +%s)
command_id=$now-$(od -An -N8 -tx1 /dev/urandom | tr -d ' ')

case ${1:-} in
submit)
    id=$(printf 'nonce\0%s\0%s' "$owner" "$command_id-0" | sha256sum | cut -c1-24)
    push launch "{\"jobs\":[$2]}" "$now" "$id"
    echo "$id"
    ;;
state)
    # The inbox first: a job moves from there to its hash, and never back.
    waiting=$(redis HGET "$prefix:inbox" "$2")
    state=$(redis HGET "$prefix:job:$2" state)
    [[ $state || $waiting ]] || { echo "Job $2 not found." >&2; exit 1; }
    echo "${state:-submitted}"
    ;;
cancel)
    push cancel "{\"ids\":[$(quoted "$2")]}" 1
    ;;
wait)
    cursor=0
    ending="\"type\":\"job\.(succeeded|failed|cancelled|rejected)\",\"job_id\":\"$2\""
    while true; do
        # The stream's name, then three lines for each event: its id, "event" and its JSON.
        page=$(redis XREAD COUNT 1000 BLOCK 0 STREAMS "$prefix:events" "$cursor")
        grep -E -m1 "^\{[^{]*$ending" <<<"$page" && break
        cursor=$(tail -n3 <<<"$page" | sed -n 1p)
    done
    ;;
*)
    echo "Usage: $0 submit JOB_AS_JSON | state ID | cancel ID | wait ID" >&2
    exit 2
    ;;
esac
