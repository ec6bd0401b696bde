# Read by ssh-serve.sh and ssh-join.sh. It sets $sshd and $user, or says what is missing and exits.
here=/var/run/broker/ssh state=/var/run/broker/ssh-state
refuse() { echo "$*" >&2; exit 1; }
find_program() { PATH=$PATH:/usr/sbin:/usr/local/sbin:/sbin command -v "$1"; }
sshd=$(find_program sshd) && keygen=$(find_program ssh-keygen) ||
  refuse "The job's image has no sshd and ssh-keygen. Install openssh-server in it, or in setup."
uid=$(id -u)
if ! user=$(id -un 2>/dev/null); then
  user=job
  (echo "job:x:$uid:$(id -g)::/tmp:/bin/sh" >>/etc/passwd) 2>/dev/null ||
    refuse "The job runs as user $uid, whom its image's /etc/passwd lacks, and sshd needs an entry."
fi
case $(grep "^$user:" /etc/passwd) in
  */nologin | */false) refuse "The job's user, $user, has no login shell in its image's /etc/passwd." ;;
esac
if [ "$uid" = 0 ]; then
  # What a root sshd insists on, and a package's service would have seen to.
  mkdir -p /run/sshd /var/empty 2>/dev/null
  id sshd >/dev/null 2>&1 || echo 'sshd:x:65532:65532::/run/sshd:/bin/false' >>/etc/passwd
  # It takes a ! for a locked account, even with a key. A * matches no password either.
  if grep -q "^$user:!" /etc/shadow 2>/dev/null; then sed -i "s/^$user:![^:]*/$user:*/" /etc/shadow; fi
fi
(
  umask 077
  # Connections come at once, so each file is moved into place whole.
  cat >"$state/config.$$" <<END
  AuthenticationMethods publickey
  PasswordAuthentication no
  PermitRootLogin prohibit-password
  AllowUsers $user
  StrictModes no
  PidFile none
  LogLevel ERROR
  MaxStartups 1024
  MaxSessions 64
  ClientAliveInterval 60
  AcceptEnv LANG LC_*
  Subsystem sftp broker-sftp
  ForceCommand exec /bin/sh $here/session
END
  mv "$state/config.$$" "$state/config"
  [ ! -e "$state/environment" ] || exit 0
  [ "$PWD" = / ] || printf %s "$PWD" >"$state/folder"
  # By the shell that will read it: bash would write `declare`.
  /bin/sh -c 'unset TERM PWD OLDPWD SHLVL SSH_AUTH_SOCK; export -p' >"$state/environment.$$" &&
    mv "$state/environment.$$" "$state/environment"
) || refuse "Cannot write in $state."
