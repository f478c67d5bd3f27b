# shellcheck shell=bash disable=SC2154
# A standby. It follows the primary only while the primary's past includes everything held here.
#
# Left to itself PostgreSQL would reconnect to a primary restored from a snapshot, and overwrite WAL
# that may be the last copy. So the streaming password ends in the primary's epoch (primary.sh):
# after each start of the primary, streaming resumes only when this script has checked and agreed.
# docs/replication.md has the whole story.
#
# `set -e` is off in a function whose result is tested, so those return on each failure themselves.

passfile=$SOCKET_DIR/pgpass
# What the last call to the primary printed as its error.
error_file=$SOCKET_DIR/primary-error
# For this many seconds, a standby that cannot stream from a reachable primary stays ready.
patience=30
refusal="not following the primary: it is a different database, or an older copy of this one."
refusal+=" This volume may hold the last copy, so it is kept."
refusal+=" Dump it, or delete its claim and this pod to clone again."

# This needs no password.
is_primary_reachable() {
  pg_isready -q -h "$PRIMARY_HOST" -U app_reconciler_watch -d template1
}

primary_sql() {
  PGPASSWORD=$replication_password timeout 10 \
    psql -XAtqw -h "$PRIMARY_HOST" -U app_reconciler_watch -d template1 -c "$1" 2>"$error_file"
}

# Prints why the last `primary_sql` failed, as one line.
primary_error() {
  local line=''
  read -r line <"$error_file" || true
  if [[ $line == *'password authentication failed'* ]]; then
    echo "it refuses the replication password. If that lasts, delete the primary's pod and this one."
  else
    echo "${line:-it does not answer queries}"
  fi
}

# Prints the primary's epochs, oldest first, as "NAME@START NAME@START ...".
primary_epochs() {
  primary_sql "SELECT shobj_description('app_reconciler_watch'::regrole, 'pg_authid')"
}

# Prints t or f: whether the primary still has the WAL that follows the position $1.
primary_has_wal_after() {
  primary_sql "SELECT pg_walfile_name('$1'::pg_lsn + 1) >= min(name)
    FROM pg_ls_waldir() WHERE name ~ '^[0-9A-F]{24}\$'"
}

# Prints the name of the last of the epochs $1.
latest_epoch() {
  local last=${1##* }
  echo "${last%@*}"
}

# Prints the name of the epoch that this standby last agreed to.
own_epoch() {
  cat "$PGDATA/epoch" 2>/dev/null
}

# Notes the epoch $2 in the data directory $1, before any of its WAL can arrive.
remember_epoch() {
  local dir=$1 epoch=$2
  echo "$epoch" >"$dir/epoch.new" || return 1
  sync "$dir/epoch.new" || return 1
  mv "$dir/epoch.new" "$dir/epoch" || return 1
  sync "$dir"
}

# Prints a WAL position such as 1/A0 as one number.
position_as_number() {
  local high=${1%/*} low=${1#*/}
  echo $((16#$high << 32 | 16#$low))
}

# Lets the server stream, for as long as the primary stays in the epoch last agreed to.
allow_streaming() {
  local escaped=${replication_password//\\/\\\\}
  escaped=${escaped//:/\\:}
  printf '*:*:*:*:%s\n' "$escaped$(own_epoch)" >"$passfile"
}

# The server seldom tries the primary by itself, since it logs every failure. A reload makes it try
# at once. The gaps double for as long as that does not help.
wake_server() {
  if ((SECONDS < wake_at)); then
    return 0
  fi
  kill -HUP "$child" 2>/dev/null || true
  wake_at=$((SECONDS + wake_gap))
  if ((wake_gap < 16)); then
    wake_gap=$((wake_gap * 2))
  fi
}

wake_without_delay() {
  wake_at=0
  wake_gap=2
}

# Forgets the attempts to stream so far, and since when they have failed.
start_afresh() {
  stalled_since=
  wake_without_delay
}

unready_reason() {
  cat "$SOCKET_DIR/waiting" 2>/dev/null
}

# The readiness probe fails with this text, so it shows in the pod's events as well as its log.
turn_unready() {
  local reason=$*
  if [[ $(unready_reason) != "$reason" ]]; then
    say "$reason"
    echo "$reason" >"$SOCKET_DIR/waiting"
  fi
}

turn_ready() {
  rm -f "$SOCKET_DIR/waiting"
}

# The primary is up, and this server does not stream from it because of $1. Its rows are ageing.
note_stall() {
  stalled_since=${stalled_since:-$SECONDS}
  # A refusal matters more: it warns that this may be the last copy.
  if [[ $(unready_reason) == "$refusal" ]]; then
    return 0
  fi
  if ((SECONDS - stalled_since >= patience)) && is_running; then
    turn_unready "cannot stream from the primary: $1"
  fi
}

# Renames it first, so that an interruption leaves no half of a data directory in place.
discard_data() {
  if ! mv -T "$PGDATA" "$volume/discarded"; then
    return 1
  fi
  rm -rf "$volume/discarded"
}

# Copies the primary as of the last of the epochs $1, and only then lets go of the old data.
clone() {
  local new=$volume/incomplete epoch
  epoch=$(latest_epoch "$1")
  say "cloning the primary"
  rm -rf "$new"
  # In the background, so that a signal need not wait for it.
  PGPASSWORD=$replication_password$epoch pg_basebackup -w -h "$PRIMARY_HOST" \
    -U app_reconciler_stream -D "$new" -X stream -c fast --no-manifest --no-clean &
  wait $! || return 1
  touch "$new/standby.signal" || return 1
  remember_epoch "$new" "$epoch" || return 1

  if [[ -e $PGDATA ]]; then
    discard_data || return 1
  fi
  mv -T "$new" "$PGDATA" || return 1
  sync "$volume"
}

# Each cause of waiting is logged once.
wait_for_data() {
  local waiting="waiting for the primary at $PRIMARY_HOST, to clone it" epochs
  until [[ -e $PGDATA ]]; do
    read_replication_password
    if ! is_primary_reachable; then
      turn_unready "$waiting"
      pause 1
    elif ! epochs=$(primary_epochs); then
      turn_unready "$waiting: $(primary_error)"
      pause 5
    elif ! clone "$epochs"; then
      turn_unready "$waiting: the last attempt failed; see this pod's log"
      pause 10
    fi
  done
}

# A standby refuses to run with any of these below the primary's. Each has its name in pg_control.
declare -A limits=(
  [max_connections]=max_connections
  [max_locks_per_transaction]=max_locks_per_xact
  [max_prepared_transactions]=max_prepared_xacts
  [max_wal_senders]=max_wal_senders
  [max_worker_processes]=max_worker_processes
)
declare -A configured_limits
# This file is touched whenever pg_control is read for the primary's limits.
limits_read=$SOCKET_DIR/limits-read

# If the configuration cannot be read, the server is left to say why.
read_configured_limits() {
  local name
  for name in "${!limits[@]}"; do
    configured_limits[$name]=$(postgres "${parameters[@]}" -C "$name" 2>/dev/null) || true
  done
}

# Prints the server's options for the limits that are higher on the primary than configured here.
options_to_match_primary() {
  local control name
  touch "$limits_read"
  control=$(LC_ALL=C pg_controldata 2>&1) || return 1
  # The server was writing the file just then.
  if [[ $control == *WARNING* ]]; then
    return 1
  fi
  for name in "${!limits[@]}"; do
    if [[ $control =~ ${limits[$name]}\ setting:\ +([0-9]+) ]] &&
      ((BASH_REMATCH[1] > ${configured_limits[$name]:-0})); then
      printf -- '--%s=%s ' "$name" "${BASH_REMATCH[1]}"
    fi
  done
}

# Standbys roll first, so a lower limit can apply here only once the primary has it too.
restart_if_limits_changed() {
  local options
  if [[ $limits_read -nt $PGDATA/global/pg_control ]]; then
    return 0
  fi
  if options=$(options_to_match_primary) && [[ $options != "$limit_options" ]]; then
    say "restarting the server, because the primary's limits have changed"
    stop_child
    serve
  fi
}

serve() {
  local raised_limits
  local connection=(
    "host=$PRIMARY_HOST"
    user=app_reconciler_stream
    "application_name=$POD_NAME"
    "passfile=$passfile"
  )
  read_replication_password
  wait_for_data
  turn_ready
  prepare
  touch "$PGDATA/standby.signal"
  allow_streaming
  files_read_at=$SECONDS
  receiver=
  agreed_to=
  start_afresh
  read_configured_limits
  limit_options=$(options_to_match_primary) || true
  read -ra raised_limits <<<"$limit_options"
  # So seldom that a wait fills no log. We reload the server once it may stream, and it then tries at once.
  start_server -c "listen_addresses=$LISTEN_ADDRESS" -c wal_retrieve_retry_interval=60s \
    -c "primary_conninfo=${connection[*]}" "${raised_limits[@]}"
}

# Whether the epochs $1 include ours, and ours did not end there before our position $2.
is_continuation() {
  local epochs=$1 position=$2 ours next_epoch
  ours=$(own_epoch) || return 1
  if [[ " $epochs" != *" $ours@"* ]]; then
    return 1
  fi

  # What follows our epoch's name is its start, and then the next epoch.
  read -r _ next_epoch _ <<<"${epochs#*"$ours"@}"
  if [[ -z $next_epoch ]]; then
    return 0
  fi
  local next_start=${next_epoch#*@}
  (($(position_as_number "$position") <= $(position_as_number "$next_start")))
}

accepts_connections() {
  local lock=()
  # The server logs each connection that it turns away, so its lock file is asked first.
  mapfile -t lock 2>/dev/null <"$PGDATA/postmaster.pid" || return 1
  if [[ ${lock[7]:-} != ready* ]]; then
    return 1
  fi
  pg_isready -q -h "$SOCKET_DIR" -U postgres -d template1
}

# Prints "PID|POSITION": the process that streams, if one does, and how far the WAL here goes.
# Prints nothing before the server has tried to stream.
ask_server() {
  local_sql -c "SELECT (SELECT pid FROM pg_stat_wal_receiver WHERE status = 'streaming'),
      greatest(pg_last_wal_receive_lsn(), pg_last_wal_replay_lsn())
    WHERE pg_last_wal_receive_lsn() IS NOT NULL" 2>/dev/null
}

# Prints the position just past the start of the last record in the WAL files, if there is one.
position_from_files() {
  local redo='' last_record
  if [[ $(LC_ALL=C pg_controldata) =~ REDO\ location:\ +([0-9A-F/]+) ]]; then
    redo=${BASH_REMATCH[1]}
  fi
  # pg_waldump fails when it reaches the end of the WAL.
  last_record=$(pg_waldump -p "$PGDATA/pg_wal" -s "$redo" 2>/dev/null | tail -n 1) || true
  if [[ $last_record =~ lsn:\ ([0-9A-F]+)/([0-9A-F]+) ]]; then
    local high=${BASH_REMATCH[1]} low=${BASH_REMATCH[2]}
    printf '%s/%X\n' "$high" $((16#$low + 1))
  fi
}

# Sets `receiver` to the process that streams, and `position` to how far the WAL here goes. Each is
# empty if it is not known. `told_by` is where they come from.
look_at_server() {
  local answer
  receiver=
  position=
  if accepts_connections; then
    answer=$(ask_server) || return 0
    receiver=${answer%|*}
    position=${answer#*|}
    told_by=server
    server_asked_at=$SECONDS
  elif ((SECONDS - files_read_at > 10)); then
    # The server may need more WAL before it accepts connections.
    position=$(position_from_files) || return 0
    told_by=files
    files_read_at=$SECONDS
  fi
}

# The process that streams ends with its connection, so an idle standby need not ask anyone. It
# does now and then, because another process could get that number.
is_still_streaming() {
  [[ -n $receiver ]] && kill -0 "$receiver" 2>/dev/null && ((SECONDS - server_asked_at < 60))
}

is_volume_full() {
  local free_megabytes
  free_megabytes=$(df -BM --output=avail "$volume" | tail -n 1 | tr -dc 0-9)
  ((free_megabytes <= 32))
}

# Replaces the data with a new clone. Only for a primary, with the epochs $1, that holds all of it.
clone_again() {
  stop_child
  if ! clone "$1"; then
    # If the two copies do not fit, the old one goes first, and `serve` clones into the room.
    if is_volume_full; then
      discard_data
    fi
  fi
  rm -rf "$volume/incomplete"
  serve
}

# Agrees to the last of the epochs $1, and has the server try to stream.
follow() {
  local epoch
  epoch=$(latest_epoch "$1")
  if [[ $agreed_to != "$replication_password$epoch" ]]; then
    remember_epoch "$PGDATA" "$epoch" || return 1
    allow_streaming || return 1
    agreed_to=$replication_password$epoch
    wake_without_delay
  fi
  if [[ $(unready_reason) == "$refusal" ]]; then
    turn_ready
  fi
  wake_server
}

# Decides what a standby that is not streaming does. What cannot be learnt now waits for next time.
check() {
  local position told_by has_wal epochs
  look_at_server
  if [[ -n $receiver ]]; then
    start_afresh
    turn_ready
    return 0
  fi
  if [[ -z $position ]]; then
    return 0
  fi
  # With no primary, the rows here are the newest to be had.
  if ! is_primary_reachable; then
    start_afresh
    return 0
  fi

  read_replication_password
  # The epochs are read after the WAL, so that they describe the server that was asked about it.
  if ! has_wal=$(primary_has_wal_after "$position") || ! epochs=$(primary_epochs); then
    note_stall "$(primary_error)"
    # The primary logs each login that it refuses.
    pause 3
  elif ! is_continuation "$epochs" "$position"; then
    start_afresh
    turn_unready "$refusal"
  elif [[ $has_wal == f ]]; then
    say "the primary no longer has the WAL after $position"
    clone_again "$epochs"
  elif ! follow "$epochs"; then
    note_stall "this volume cannot be written; see this pod's log"
    pause 3
  elif [[ $told_by == server ]]; then
    # The files do not tell whether it streams.
    note_stall "the server's attempts fail; see this pod's log"
  fi
}

# What an interrupted `discard_data` left.
rm -rf "$volume/discarded"
serve
while is_running; do
  restart_if_limits_changed
  if is_still_streaming; then
    pause 3
  else
    check
    pause 1
  fi
done
# Nothing is said here, so that the server's own last words end the log.
wait "$child"
exit 1
