#!/usr/bin/env bash
# The database container's command. Instance 0 is the primary; the others are standbys.
#
# The kubelet updates the mounted scripts, so that a fix needs no new pod. A container keeps those
# that it started with, since it has read them whole by the time that it runs the server.
set -euo pipefail
umask 077

# The user's ConfigMap may set PGHOST and the like for the app. They must not steer the tools here.
for name in $(compgen -e PG); do
  if [[ $name != PGDATA ]]; then
    unset "$name"
  fi
done
export PGCONNECT_TIMEOUT=5

# In the official image, psql and pg_isready are first found as a Perl wrapper, which costs several
# times what they do. The real ones are beside the server.
if hash postgres 2>/dev/null; then
  PATH=${BASH_CMDS[postgres]%/*}:$PATH
fi

volume=$(dirname "$PGDATA")
scripts=$(dirname "$0")
# Each version of the files has a folder of its own there. If that goes just now, the container starts again.
this_version=$(dirname "$(readlink -f "$0")")
# The server's process ID, while there is one.
child=

# What the spec asks for.
owner_only=false
extensions=()
parameters=()
for argument in "$@"; do
  case $argument in
    --owner-only) owner_only=true ;;
    --extension=*) extensions+=("${argument#*=}") ;;
    --parameter=*) parameters+=(-c "${argument#*=}") ;;
  esac
done

say() {
  echo "app-reconciler: $*" >&2
}

die() {
  say "$@"
  exit 1
}

local_sql() {
  psql -XAtq -v ON_ERROR_STOP=1 -v VERBOSITY=terse -h "$SOCKET_DIR" -U postgres -d template1 "$@"
}

# In the background, so that a signal need not wait for it.
pause() {
  sleep "$1" &
  wait $!
}

# This shell stays process 1. The server in that place would take any orphan's failure for a crash
# of its own. On the command line, the spec's parameters win over ALTER SYSTEM.
start_server() {
  postgres "${parameters[@]}" -c port=5432 -c "unix_socket_directories=$SOCKET_DIR" "$@" &
  child=$!
}

is_running() {
  kill -0 "$child" 2>/dev/null
}

# SIGINT is the fast shutdown. SIGTERM would wait for every client to leave, and end in a kill.
stop_child() {
  if [[ -n $child ]] && kill -INT "$child" 2>/dev/null; then
    wait "$child" || true
  fi
  child=
}

# Reads the current one into `replication_password`. The first pod template does not mount it.
read_replication_password() {
  replication_password=
  if [[ -n ${REPLICATION_DIR:-} ]]; then
    read -r replication_password 2>/dev/null <"$REPLICATION_DIR/REPLICATION_PASSWORD" || true
  fi
  replication_password=${replication_password:-$REPLICATION_PASSWORD}
}

volume_megabytes() {
  df -BM --output=size "$volume" | tail -n 1 | tr -dc 0-9
}

check_major_version() {
  local data_major image_version image_major
  data_major=$(<"$PGDATA/PG_VERSION")
  # It prints, for example, "postgres (PostgreSQL) 18.1".
  read -r _ _ image_version _ < <(postgres -V)
  image_major=${image_version%%[!0-9]*}
  if [[ $data_major != "$image_major" ]]; then
    die "the data is PostgreSQL $data_major's and this image is $image_version;" \
      "set image to version $data_major"
  fi
}

wal_segment_megabytes() {
  local bytes=$((16 << 20))
  if [[ $(LC_ALL=C pg_controldata) =~ per\ WAL\ segment:\ +([0-9]+) ]]; then
    bytes=${BASH_REMATCH[1]}
  fi
  echo $((bytes >> 20))
}

larger_of() {
  echo $(($1 > $2 ? $1 : $2))
}

smaller_of() {
  echo $(($1 < $2 ? $1 : $2))
}

# ALTER SYSTEM may override these. There are no replication slots, so WAL stays near a quarter of
# the volume at most, whatever standbys do.
write_settings() {
  local share least max_size min_size
  share=$(smaller_of $(($(volume_megabytes) / 8)) 1024)
  # PostgreSQL refuses limits below two segments.
  least=$((2 * $(wal_segment_megabytes)))
  max_size=$(larger_of "$share" "$least")
  min_size=$(larger_of "$(smaller_of $((share / 2)) 32)" "$least")
  printf '%s\n' \
    "max_wal_size = ${max_size}MB" \
    "min_wal_size = ${min_size}MB" \
    "wal_keep_size = ${share}MB" \
    "max_wal_senders = 64" \
    >"$PGDATA/app-reconciler.conf"
  # Otherwise a killed migration's statement would wait on for its lock, and commit much later.
  if (($(cut -d . -f 1 "$PGDATA/PG_VERSION") >= 14)); then
    echo "client_connection_check_interval = 2s" >>"$PGDATA/app-reconciler.conf"
  fi
  if [[ $(<"$PGDATA/postgresql.conf") != *app-reconciler.conf* ]]; then
    echo "include_if_exists = 'app-reconciler.conf'" >>"$PGDATA/postgresql.conf"
  fi
}

# Gets an existing data directory ready for the server.
prepare() {
  if [[ ! -O $PGDATA ]]; then
    die "the data belongs to the user $(stat -c %u "$PGDATA") and this pod runs as $EUID;" \
      "set runAsUser in podSecurityContext"
  fi
  check_major_version
  # A remount with fsGroup can leave it group-writable, which PostgreSQL refuses.
  chmod 700 "$PGDATA"
  write_settings
}

trap 'stop_child; exit 0' INT TERM

if ! df --output=size "$volume" >/dev/null 2>&1; then
  die "this image lacks GNU coreutils; use a Debian-based PostgreSQL image"
fi
if ((EUID == 0)); then
  die "PostgreSQL does not run as root; set runAsUser in podSecurityContext"
fi
rm -f "$SOCKET_DIR/waiting"
# In a new container, the process that these name is gone, and its number may be taken.
if (($$ == 1)); then
  rm -f "$PGDATA/postmaster.pid" "$SOCKET_DIR"/.s.PGSQL.*
fi
# New data is built aside and renamed, so whatever is found here was interrupted.
rm -rf "$volume/incomplete"

if [[ $POD_NAME == *-0 ]]; then
  # shellcheck source=src/plan/database/builtin/scripts/primary.sh
  source "$this_version/primary.sh"
else
  # shellcheck source=src/plan/database/builtin/scripts/standby.sh
  source "$this_version/standby.sh"
fi
