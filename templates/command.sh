# A container's first process, after process-1.sh. Its arguments are the job's command.
# A command that handles TERM gets it alone, as it would as process 1, and its exit code counts.
trap '_told=1; look $_job 2>/dev/null && [ $handles = 0 ] && stop; trap "" TERM; kill $_job; wait $_job; exit $?' TERM
{ $_reset "$@" <&3 3<&- & } 3<&0
_job=$!
wait $_job
