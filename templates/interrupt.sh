# A preStop hook. Process 1 gets INT if it handles that and not TERM, as Python does by default.
read -r stat </proc/1/stat
set -- ${stat##*) }
[ $(((${31} | ${32}) & 16384 | ${32} & 2)) != 2 ] || kill -INT 1
