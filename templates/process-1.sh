# What entry.sh and command.sh start with. Process 1 ignores TERM unless it asks for it, and shells
# do not pass it on. A name that is set before the job starts has a _, or it could replace the job's.

# Reads about process $1, and fails if it has ended. 16384 is TERM's bit in the kernel's masks.
# Each return has its code, since in a trap bash would give the one from before the trap.
look() {
  read -r stat <"/proc/$1/stat" || return 1
  set -- ${stat##*) }
  group=$3 session=$4 ignores=$((${31} & 16384)) handles=$((${32} & 16384))
  [ $1 != Z ]
}
any() {
  for pid; do look $pid && [ $session = $our_session ] && return 0; done
  return 1
}
# Sorts the job's processes. $filters, such as tee, would die of TERM and are piped to by one that
# would not. $others are the rest. $busy says that one of those is more than a shell.
survey() {
  writers= plain= filters= awaited= grouped= busy=
  for path in /proc/[0-9]*; do
    any ${path#/proc/} && [ $pid != $$ ] || continue
    [ $handles$ignores = 00 ] && plain="$plain $pid" || writers="$writers $pid"
    [ $ignores != 0 ] || awaited="$awaited $pid"
    [ $group = $our_group ] || grouped="$grouped $pid"
  done
  others=$writers
  while [ "$writers" ]; do
    readers= rest=
    for pid in $plain; do piped && readers="$readers $pid" || rest="$rest $pid"; done
    writers=$readers plain=$rest filters=$filters$readers
  done
  others=$others$plain
  for pid in $others; do look $pid && case $stat in *[\(.a]sh\)*) ;; *) busy=1 ;; esac; done
}
piped() {
  [ -p /proc/$pid/fd/0 ] && for writer in $writers; do
    for fd in 1 2; do [ /proc/$pid/fd/0 -ef /proc/$writer/fd/$fd ] && return 0; done
  done
}
# Gives every program its time to save, also one whose script has died of TERM.
stop() {
  trap '' TERM
  _told=1
  look $$
  our_session=$session our_group=$group
  survey
  # The group is safer where it will do, since it misses no process that is just starting.
  [ "$filters" ] || others="0 $grouped"
  kill -TERM $others
  left=$awaited spared=$filters idle=0
  while any $left; do
    sleep 0.2 || sleep 1
    any $spared || continue
    # A filter should end with its input. One that does not, or that a shell waits for, is ended.
    survey
    [ "$filters" ] && [ "$busy" ] && idle=0 || idle=$((idle + 1))
    [ $idle -lt 8 ] || for each in $spared; do any $each && kill -TERM $each; done
  done
  wait $_job
  exit 143
} 2>/dev/null
trap stop TERM
# The result is the only text that outlives a container, and must stay JSON for any worker. So the
# peak memory follows it as white space: the binary digits of its MiB, with a tab for each 1.
note_peak_memory() {
  [ $$ = 1 ] && [ -f "$BROKER_RESULT" ] || return 0
  [ ! -s "$BROKER_RESULT" ] || [ "$(wc -c <"$BROKER_RESULT")" -lt 4000 ] || return 0
  read -r peak </sys/fs/cgroup/memory.peak ||
    read -r peak </sys/fs/cgroup/memory/memory.max_usage_in_bytes || return 0
  peak=$((peak / 1048576 + 1)) digits=
  while [ $peak != 0 ]; do
    [ $((peak % 2)) = 1 ] && digits="\t$digits" || digits=" $digits"
    peak=$((peak / 2))
  done
  printf "\r$digits\r" >>"$BROKER_RESULT"
} 2>/dev/null
trap '_code=$?; trap "" TERM; note_peak_memory; [ -z "$_start" ] || pack; exit $_code' EXIT
# A command in the background inherits INT and QUIT as ignored, which only env can undo.
_reset='env --default-signal=INT,QUIT'
$_reset true 2>/dev/null || _reset=
