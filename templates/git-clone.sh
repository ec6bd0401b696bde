# An init container. Checks out $2, a branch, a tag or a commit, of the repository $1.
trap 'exit 143' TERM
command -v git >/dev/null || {
  echo 'workdir: the image has no git. Use one that has, or a local folder.' >&2
  exit 127
}
export GIT_TERMINAL_PROMPT=0
token='!f() { [ -z "$GIT_TOKEN" ] || printf "username=x-access-token\npassword=%s\n" "$GIT_TOKEN"; }; f'
# Only for the repository's own server, and not for those of its submodules.
server=${1#*://}
server=${1%%://*}://${server%%/*}
case $1 in http://* | https://*) ;; *) server=https://none.invalid ;; esac
run() { git -c "credential.$server.helper=$token" -c advice.detachedHead=false "$@" & wait $!; }
cd "$BROKER_FILES" && git init -q workdir && cd workdir && git remote add -- origin "$1" || exit
if run fetch -q --depth 1 -- origin "$2"; then
  run checkout -q FETCH_HEAD || exit
else
  # Servers give no commit by a short id, and some none by any.
  case $2 in *[!0-9a-f]*) exit 128 ;; esac
  run fetch -q --tags origin && run checkout -q "$2" -- || exit
fi
[ ! -e .gitmodules ] || run submodule -q update --init --recursive
