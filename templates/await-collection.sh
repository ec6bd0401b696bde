# Keeps the pod, and so its packed outputs, until a worker has collected them, or for $1 seconds.
trap '[ -e "$BROKER_PACKED/wanted" ] || exit 0' TERM
left=$1
until [ -e "$BROKER_PACKED/collected" ] || [ "$left" = 0 ]; do
  sleep 1 & wait $!
  [ ! -e "$BROKER_PACKED/packed" ] || left=$((left - 1))
done
