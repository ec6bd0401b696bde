# A container's first process. $1 is the job's setup and $2 its run.
shell=$(command -v bash || echo /bin/sh)
# A command in the background inherits INT and QUIT as ignored, which only env can undo.
reset='env --default-signal=INT,QUIT'
$reset true 2>/dev/null || reset=
stopping=
# Process 1 ignores TERM unless it asks for it, and shells do not pass it on.
trap 'trap "" TERM; stopping=1; kill -TERM 0' TERM
step() {
  [ -z "$stopping" ] || exit 143
  # A trap waits for the running command, and this one for those in the background too,
  # so that all get their time to save their work.
  $reset "$shell" -c "trap 'wait; exit 143' TERM; $1" &
  wait $!
  code=$?
  if [ -n "$stopping" ]; then wait; exit 143; fi
  return $code
}
if [ -n "$1" ] && ! step "$1"; then
  echo 'setup failed' 2>/dev/null >"$BROKER_RESULT"
  exit $code
fi
step "$2" || exit
# One rank of several stays, with its background processes, until the worker stops them all.
if [ -n "$BROKER_SIGNALS" ]; then
  trap 'exit 0' TERM
  : >"$BROKER_SIGNALS/done"
  while :; do sleep 3600 & wait $!; done
fi
