# A container's first process, after process-1.sh. $1 is the job's setup and $2 its run.
_shell=$(command -v bash || echo /bin/sh)
step() {
  # The trap holds the shell, and so its EXIT trap, until its commands have saved their work.
  $_reset "$_shell" -c "$2trap 'wait; exit 143' TERM; $1" "$_shell" ${2:+"$_bashrc"} &
  _job=$!
  wait $_job
}
# Reads ~/.bashrc as if the shell were interactive, since most return at once if it is not.
# Neither `exec zsh` nor `exit` in it may take the place of the job.
_bashrc='PS1=$ _path=$PATH _folder=$PWD
enable -n exec exit 2>/dev/null
command . /dev/fd/9 9<<END
$(sed -E "/(case|\[) /s/[$]-/i/" ~/.bashrc)
END
enable exec exit 2>/dev/null
cd "$_folder"
case :$PATH: in *:"$_path":*) ;; *) PATH=$PATH:$_path ;; esac'
# Where pip puts its programs for a user who is not root.
[ -z "$BROKER_HOME" ] || PATH=$BROKER_HOME/.local/bin:$PATH
_first=
if [ -n "$1" ]; then
  _before=$(cat ~/.bashrc 2>/dev/null)
  step "$1" || {
    code=$?
    echo 'setup failed' 2>/dev/null >"$BROKER_RESULT"
    BROKER_RESULT=
    exit $code
  }
  # A setup that finds its lines there already changes nothing.
  case $1 in *.bashrc* | *'conda init'*) _before= ;; esac
  [ "$(cat ~/.bashrc 2>/dev/null || echo "$_before")" = "$_before" ] || _first='eval "shift; $1"; '
fi
step "$2" "$_first" || exit
# One rank of several stays, with its background processes, until the worker stops them all.
if [ -n "$BROKER_SIGNALS" ]; then
  trap 'exit 0' TERM
  [ -z "$_start" ] || pack
  : >"$BROKER_SIGNALS/done"
  while :; do sleep 3600 & wait $!; done
fi
