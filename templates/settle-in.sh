# Runs before the job's command, which follows `--`. Before that are the paths that go under ~,
# whose place only the running container knows.
while [ "$1" != -- ]; do
  tar -C "$BROKER_FILES/home" -cf - "$1" | tar -C "${HOME:-/}" -xof - || {
    echo "file_mounts: cannot write ~/${1#./}, where ~ is ${HOME:-/}. Use an absolute path." >&2
    exit 1
  }
  shift
done
shift
[ -z "$BROKER_WORKDIR" ] || for name in sky_workdir konduktor_workdir; do
  [ -e "$HOME/$name" ] || ln -s "$BROKER_WORKDIR" "$HOME/$name" 2>/dev/null
done
exec "$@"
