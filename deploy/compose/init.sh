#!/bin/sh
# Writes the .env that compose.yaml reads, with new passwords, into the current folder.
#
#   deploy/compose/init.sh KUBECONFIG [WORKERS_FILE]
set -eu

die() { echo "init.sh: $*" >&2; exit 2; }
random() { od -An -N24 -tx1 /dev/urandom | tr -d ' \n'; }

absolute() {
    [ -f "$1" ] || die "$1: there is no such file"
    path=$(CDPATH='' cd -- "$(dirname -- "$1")" && pwd)/$(basename -- "$1")
    case $path in *\'*) die "$path: .env cannot hold a path with a ' in it" ;; esac
    printf %s "$path"
}

[ $# -eq 1 ] || [ $# -eq 2 ] || die "usage: init.sh KUBECONFIG [WORKERS_FILE]"
[ -f compose.yaml ] || die "run this in the folder that holds compose.yaml"
[ ! -e .env ] || die ".env exists, and holds your passwords. Edit it, or delete it to start afresh."
kubeconfig=$(absolute "$1")
workers=$(absolute "${2:-$(dirname "$0")/workers.yaml}")

# A mounted file keeps its owner and mode, so only its owner can read a private kubeconfig.
owner=$(ls -nL "$kubeconfig" | awk '{print $3 ":" $4; exit}')
case $owner in 0:*)
    echo "init.sh: root owns $kubeconfig, so the worker will run as root. To avoid that," \
        "\`chown 10001:10001\` both files, and set WORKER_USER=10001:10001 in .env." >&2 ;;
esac
if grep -Eq '^[ -]*(exec|tokenFile|client-key|client-certificate|certificate-authority):' "$kubeconfig"; then
    echo "init.sh: $kubeconfig names files or plugins, which the container lacks." \
        "\`broker kubeconfig\` prints one that stands alone." >&2
fi
if grep -Eq 'server"?: *"?https?://(localhost|127\.|0\.0\.0\.0|\[::1\])' "$kubeconfig"; then
    echo "init.sh: a server is on loopback, so the services will use this machine's network." >&2
    files=compose.yaml:deploy/compose/host-network.yaml
fi

umask 077
cat >.env <<END
COMPOSE_FILE=${files:-compose.yaml}
BROKER_PREFIX=${BROKER_PREFIX:-broker}
REDIS_PORT=${REDIS_PORT:-6379}
WORKER_KUBECONFIG='$kubeconfig'
WORKER_CONFIG='$workers'
WORKER_USER=$owner
WORKER_PASSWORD=$(random)
CLIENT_PASSWORD=$(random)
MONITOR_PASSWORD=$(random)
OPERATOR_PASSWORD=$(random)
BROKER_DASHBOARD_TOKEN=$(random)
END
echo "Wrote .env. Start with: docker compose up --detach --build"
