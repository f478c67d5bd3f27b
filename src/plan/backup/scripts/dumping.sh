# shellcheck shell=bash disable=SC2154
# How a backup and a rehearsal take their dump.

# Prints what stands for this database in the reconciler's notes.
tag() {
  local name=$PGHOST:$PGPORT/$PGDATABASE
  if [[ $is_our_server == true ]]; then
    name=$PGDATABASE
  fi
  printf %s "$name" | sha256sum | cut -c 1-16
}

# Also sets `facts` and `is_our_server`.
begin_record() {
  facts=$(<"$scripts/facts.json")
  is_our_server=$(sql -v facts="$facts" <<<"SELECT :'facts'::jsonb -> 'isOurServer'")
  PGCLIENTENCODING=UTF8 sql -v facts="$facts" -v tag="$(tag)" <"$scripts/record.sql" >"$record"
}

# A migration's ALTER TABLE would queue behind the dump, and the app's queries behind that.
wait_for_migration() {
  hold_lock "$(sql_to_wait_until "pg_try_advisory_lock_shared($lock)")" 2>"$WORK/lock-errors" &
  local session=$! tries=0
  until [[ -e $locked ]]; do
    if ! kill -0 "$session" 2>/dev/null; then
      cat "$WORK/lock-errors" >&2
      fail "$cannot_connect" "lost the connection while waiting for a migration"
    fi
    if ((++tries == 20)); then
      say "waiting for a migration to end"
    fi
    sleep 0.1
  done
}

take_dump() {
  # With gzip, most of a dump's time goes into compressing it.
  local compression=()
  if (($(major_version) >= 16)); then
    compression=(--compress=zstd)
  fi
  # A copy must not take over the original's subscriptions, whose definitions hold passwords too.
  if attempt pg_dump -w --format=custom "${compression[@]}" --no-subscriptions --file="$dump"; then
    return
  fi
  if errors_say 'server version mismatch'; then
    echo "server $(other_major_version)" >"$RESULT"
    fail "$other_version" "the server is newer than this image"
  elif errors_say 'row-level security'; then
    fail "$rows_are_hidden" "a policy hides rows from this login"
  elif errors_say 'permission denied'; then
    fail "$needs_superuser" "this login may not read all of the database"
  elif errors_say 'max_locks_per_transaction'; then
    fail "$too_few_locks" "the database has too many tables for one transaction"
  elif ran_out_of_scratch_space; then
    fail "$no_scratch_space" "the pod has too little scratch space"
  fi
  fail "$dump_failed" "pg_dump failed"
}
