# Before process-1.sh. Packs each output as NUMBER.tar, in a volume that outlives this container.
# The file `packed` then has a line for each: its number, d or f, and the exit code of tar.
_start=$PWD
pack() (
  # An attempt that is stopped to run again later must not be held up.
  [ ! -e "$BROKER_PACKED/packed" ] && { [ -z "$_told" ] || [ -e "$BROKER_PACKED/wanted" ]; } || exit 0
  trap '' TERM
  set -f
  ulimit -c 0
  ulimit -f "$BROKER_OUTPUT_BLOCKS"
  IFS=$(printf '\t') number=0 list=
  for path in $BROKER_OUTPUTS; do
    case $path in '~' | '~/'*) path=$HOME${path#?} ;; /*) ;; *) path=$_start/$path ;; esac
    archive=$BROKER_PACKED/$number.tar
    if [ -d "$path" ]; then
      (cd "$path" && exec tar -cf - .) >"$archive"
      list="$list$number d $?\n"
    elif [ -e "$path" ]; then
      (cd "${path%/*}/" && exec tar -chf - "./${path##*/}") >"$archive"
      list="$list$number f $?\n"
    fi
    number=$((number + 1))
  done
  printf "$list.\n" >"$BROKER_PACKED/packed"
) 2>/dev/null
