# Runs before the job's command, which follows `--`. Before that are the steps that fill ~, whose
# place only the running container knows: `copy PATH`, or `link PATH MOUNT`.
home=${HOME:-/}
refuse() {
  echo "$1, where ~ is $home. Use an absolute path." >&2
  exit 1
}
while [ "$1" = copy ]; do
  tar -C "$BROKER_FILES/home" -cf - "$2" | tar -C "$home" -xof - ||
    refuse "file_mounts: cannot write ~/${2#./}"
  shift 2
done
while [ "$1" = link ]; do
  link=$home/$2
  # An image often has the folder, empty. A home that outlives the pod already has the link.
  rmdir "$link" 2>/dev/null
  { mkdir -p "${link%/*}" && ln -sT "$3" "$link"; } 2>/dev/null || [ "$link" -ef "$3" ] ||
    refuse "cannot mount at ~/$2: it is taken or cannot be written"
  shift 3
done
shift
[ -z "$BROKER_WORKDIR" ] || for name in sky_workdir konduktor_workdir; do
  [ -e "$HOME/$name" ] || ln -s "$BROKER_WORKDIR" "$HOME/$name" 2>/dev/null
done
exec "$@"
