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
  remote=:s3:${BROKER_BUCKET#*://} store=${BROKER_BUCKET%%:*}
  # SkyPilot keeps each other store's keys in a profile of the scheme's name.
  if [ $store != s3 ] && [ -n "$(export AWS_PROFILE=$store; setting aws_access_key_id)" ]; then
    unset AWS_ACCESS_KEY_ID AWS_ENDPOINT_URL AWS_ENDPOINT_URL_S3 AWS_REGION AWS_DEFAULT_REGION AWS_S3_ADDRESSING_STYLE
    export AWS_PROFILE=$store
  fi
  if [ -z "$AWS_ACCESS_KEY_ID" ]; then
    [ -z "$(setting 'role_arn|credential_process|sso_session|sso_start_url')" ] ||
      fail "the profile gets its keys from a role, SSO or a program. Put the keys in the s3 secret"
    AWS_ACCESS_KEY_ID=$(setting aws_access_key_id)
    AWS_SECRET_ACCESS_KEY=$(setting aws_secret_access_key)
    AWS_SESSION_TOKEN=$(setting aws_session_token)
    [ -n "$AWS_ACCESS_KEY_ID" ] || [ ! -e "$BROKER_KEYS/credentials" ] ||
      fail "the s3 secret has no keys for this profile. Set AWS_PROFILE to one that it has"
  fi
  find_endpoint
  export RCLONE_S3_ACCESS_KEY_ID="$AWS_ACCESS_KEY_ID" RCLONE_S3_SESSION_TOKEN="$AWS_SESSION_TOKEN"
  export RCLONE_S3_SECRET_ACCESS_KEY="$AWS_SECRET_ACCESS_KEY" RCLONE_S3_NO_CHECK_BUCKET=true
  [ -n "$AWS_ACCESS_KEY_ID" ] || without_s3_keys
  # The endpoint is the store's alone. The pod's token must not be exchanged there.
  unset AWS_PROFILE AWS_ENDPOINT_URL AWS_ENDPOINT_URL_S3
}
find_endpoint() {
  endpoint=${AWS_ENDPOINT_URL_S3:-${AWS_ENDPOINT_URL:-$(setting endpoint_url)}}
  region=${AWS_REGION:-${AWS_DEFAULT_REGION:-$(setting region)}}
  style=${AWS_S3_ADDRESSING_STYLE:-$(setting addressing_style)} provider=Other
  case $store in
    s3) [ -n "$endpoint" ] || endpoint=$BROKER_S3_ENDPOINT style=${style:-$BROKER_S3_ADDRESSING} ;;
    r2) provider=Cloudflare region=auto ;;
    cw) endpoint=${endpoint:-https://cwobject.com} style=virtual ;;
    nebius) region=${region:-eu-north1}; endpoint=${endpoint:-https://storage.$region.nebius.cloud} ;;
  esac
  case $store:$endpoint in
    s3:) provider=AWS ;;
    r2:) fail "R2 has an endpoint for each account. Put endpoint_url or AWS_ENDPOINT_URL in the s3 secret" ;;
    *://cwobject.com* | *://cwlota.com*) style=virtual ;;
  esac
  export RCLONE_S3_ENDPOINT="$endpoint" RCLONE_S3_PROVIDER=$provider RCLONE_S3_REGION="$region"
  [ "$style" != virtual ] || export RCLONE_S3_FORCE_PATH_STYLE=false
}
# The cluster's webhook sets these variables. A job cannot, since rclone gets few of its variables.
without_s3_keys() {
  hint='. The job has no secret of kind s3'
  [ -n "$BROKER_POD_IDENTITY" ] || return 0
  if [ -z "$AWS_WEB_IDENTITY_TOKEN_FILE$AWS_CONTAINER_CREDENTIALS_FULL_URI" ]; then
    hint="$hint, and its service account has no role"
    return
  fi
  # The region becomes part of the host that gets the token.
  case $region$AWS_REGION$AWS_DEFAULT_REGION in *[!A-Za-z0-9-]*) fail "the region is not valid" ;; esac
  hint="$hint, so it used its service account's role"
  # The node's own role is not the pod's.
  export RCLONE_S3_ENV_AUTH=true AWS_EC2_METADATA_DISABLED=true
}
use_gs() {
  remote=:gcs:${BROKER_BUCKET#*://} key=$BROKER_KEYS/credentials.json
  export RCLONE_GCS_NO_CHECK_BUCKET=true RCLONE_GCS_BUCKET_POLICY_ONLY=true
  if [ ! -e "$key" ]; then
    hint='. The job has no secret of kind gcs'
    if [ -n "$BROKER_POD_IDENTITY" ]; then
      hint="$hint, so it used its pod's identity"
      export RCLONE_GCS_ENV_AUTH=true
    else
      export RCLONE_GCS_ANONYMOUS=true
    fi
  # A credential_source names a file to read and send away. Escapes and non-ASCII could hide one.
  elif LC_ALL=C grep -qiE 'credential_source|\\u|[^[:print:][:space:]]' "$key"; then
    fail "the gcs secret must be a service account's key or a user's login, in plain ASCII"
  else
    export RCLONE_GCS_ENV_AUTH=true GOOGLE_APPLICATION_CREDENTIALS="$key"
  fi
}
reach() {
  hint=
  case $BROKER_BUCKET in gs:*) use_gs ;; *) use_s3 ;; esac
  run lsf --low-level-retries 3 --retries 1 "$remote"
  case $? in
    0) ;;
    3) fail "there is no such bucket or path$hint" ;;
    *) fail "$(said)$hint" ;;
  esac
}
trap 'exit 143' TERM
