# What copying and mounting start with: sets $remote and rclone's credentials, and tries them.
# rclone is given the values, not the AWS files, in which a profile can name a program to run.
log=$BROKER_WORK/log
export RCLONE_CONFIG=/dev/null RCLONE_CACHE_DIR="$BROKER_WORK/cache" RCLONE_LOG_FILE="$log"
export RCLONE_CONTIMEOUT=15s
fail() {
  printf '%s: %s\n' "$BROKER_BUCKET" "$1" | tee "${BROKER_COMPLAINT:-/dev/termination-log}" >&2
  exit 1
}
# rclone's last words, without the time, and without URLs, which may come from a secret.
said() {
  grep -E ' (ERROR|NOTICE|CRITICAL) ?:' "$log" | tail -n 1 |
    sed -E 's/^[^A-Z]*[A-Z]+ ?: //; s#https?://[^ "]*#URL#g; s/(Request|Host)ID: [^,]*, //g' |
    sed -E 's/^Failed to lsf.*ListJSON: //; s/(https response|api) error //g; s/\.$//' |
    cut -c 1-600
}
# In the background, or process 1 would not hear TERM.
run() {
  rclone "$@" >/dev/null &
  wait $!
}
setting() {
  cat "$BROKER_KEYS/credentials" "$BROKER_KEYS/config" 2>/dev/null | WANTED=$1 awk '
    BEGIN { profile = ENVIRON["AWS_PROFILE"]; if (profile == "") profile = "default" }
    /^[ \t]*\[/ { sub(/^[ \t]*\[[ \t]*(profile[ \t]+)?/, ""); sub(/[ \t]*\].*/, ""); here = $0 == profile; next }
    here && tolower($0) ~ "^[ \t]*(" ENVIRON["WANTED"] ")[ \t]*=" {
      sub(/^[^=]*=[ \t]*/, ""); sub(/[ \t]+[#;].*/, ""); print; exit
    }'
}
use_s3() {
  remote=:s3:${BROKER_BUCKET#*://}
  if [ -z "$AWS_ACCESS_KEY_ID" ]; then
    [ -z "$(setting 'role_arn|credential_process|sso_session|sso_start_url')" ] ||
      fail "the profile gets its keys from a role, SSO or a program. Put the keys in the s3 secret"
    AWS_ACCESS_KEY_ID=$(setting aws_access_key_id)
    AWS_SECRET_ACCESS_KEY=$(setting aws_secret_access_key)
    AWS_SESSION_TOKEN=$(setting aws_session_token)
    [ -n "$AWS_ACCESS_KEY_ID" ] || [ ! -e "$BROKER_KEYS/credentials" ] ||
      fail "the s3 secret has no keys for this profile. Set AWS_PROFILE to one that it has"
  fi
  [ -n "$AWS_ACCESS_KEY_ID" ] || hint='. The job has no secret of kind s3'
  endpoint=${AWS_ENDPOINT_URL_S3:-${AWS_ENDPOINT_URL:-$(setting endpoint_url)}}
  export RCLONE_S3_ENDPOINT="${endpoint:-$BROKER_S3_ENDPOINT}" RCLONE_S3_PROVIDER=AWS
  [ -z "$RCLONE_S3_ENDPOINT" ] || RCLONE_S3_PROVIDER=Other
  export RCLONE_S3_REGION="${AWS_REGION:-${AWS_DEFAULT_REGION:-$(setting region)}}"
  export RCLONE_S3_ACCESS_KEY_ID="$AWS_ACCESS_KEY_ID" RCLONE_S3_SESSION_TOKEN="$AWS_SESSION_TOKEN"
  export RCLONE_S3_SECRET_ACCESS_KEY="$AWS_SECRET_ACCESS_KEY" RCLONE_S3_NO_CHECK_BUCKET=true
  unset AWS_PROFILE
}
use_gs() {
  remote=:gcs:${BROKER_BUCKET#*://} key=$BROKER_KEYS/credentials.json
  export RCLONE_GCS_NO_CHECK_BUCKET=true RCLONE_GCS_BUCKET_POLICY_ONLY=true
  if [ ! -e "$key" ]; then
    hint='. The job has no secret of kind gcs'
    export RCLONE_GCS_ANONYMOUS=true
  # A credential_source names a file to read and send away. Escapes and non-ASCII could hide one.
  elif LC_ALL=C grep -qiE 'credential_source|\\u|[^[:print:][:space:]]' "$key"; then
    fail "the gcs secret must be a service account's key or a user's login, in plain ASCII"
  else
    export RCLONE_GCS_ENV_AUTH=true GOOGLE_APPLICATION_CREDENTIALS="$key"
  fi
}
reach() {
  hint=
  "use_${BROKER_BUCKET%%:*}"
  run lsf --low-level-retries 3 --retries 1 "$remote"
  case $? in
    0) ;;
    3) fail "there is no such bucket or path$hint" ;;
    *) fail "$(said)$hint" ;;
  esac
}
trap 'exit 143' TERM
