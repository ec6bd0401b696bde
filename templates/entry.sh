# A container's first process. $1 is the job's setup and $2 its run.
shell=$(command -v bash || echo /bin/sh)
# Process 1 ignores TERM unless it asks for it, and shells do not pass it on.
trap 'trap "" TERM; stopping=1; kill -TERM 0' TERM
step() {
  # A trap waits for the running command, and this one for those in the background too,
  # so that all get their time to save their work.
  "$shell" -c "trap 'wait; exit 143' TERM; $1" &
  wait $!
  code=$?
  if [ -n "$stopping" ]; then wait; exit 143; fi
  return $code
}
stopping=
if [ -n "$1" ]; then step "$1" || exit; fi
step "$2"
