# sshd's ForceCommand: what was asked for, with the job's variables, which sshd would drop.
# It is no login shell, because /etc/profile would replace the image's PATH.
state=/var/run/broker/ssh-state
shell=$SHELL
. "$state/environment"
[ ! -d "$state/bin" ] || PATH=$state/bin:$PATH
[ ! -e "$state/folder" ] || cd "$(cat "$state/folder")"
asked=$SSH_ORIGINAL_COMMAND
unset SSH_ORIGINAL_COMMAND
case $asked in
  '')
    [ "$shell" != /bin/sh ] || shell=$(command -v bash || echo /bin/sh)
    exec "$shell" ;;
  broker-sftp | 'broker-sftp ')
    for folder in /usr/lib/openssh /usr/libexec/openssh /usr/lib/ssh /usr/libexec/ssh /usr/libexec; do
      [ ! -x "$folder/sftp-server" ] || exec "$folder/sftp-server"
    done
    echo "The job's image has no sftp-server. Use rsync, scp -O or broker cp." >&2
    exit 127 ;;
esac
exec "$shell" -c "$asked"
