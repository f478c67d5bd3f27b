# shellcheck shell=bash
# What the scripts that speak to the database share. They know it only by the app's PG* variables.
set -euo pipefail
# The group may read, since another pod of this namespace may run as another user.
umask 027

# shellcheck source=src/plan/backup/scripts/exit-codes.sh
source "$(dirname "$0")/exit-codes.sh"

export PGCONNECT_TIMEOUT=10
# A primary may be restarting, or a new password may be on its way to it.
patience=180
dump=$WORK/dump
# What the last `attempt` printed as its errors.
errors=$WORK/errors

# Debian's wrappers, which come first in the official image, may choose another version.
if hash postgres 2>/dev/null; then
  PATH=${BASH_CMDS[postgres]%/*}:$PATH
fi

# Reads its statements from the input.
# shellcheck disable=SC2120
sql() {
  PGOPTIONS='-c search_path=pg_catalog -c statement_timeout=0' \
    psql -XAtqw -v ON_ERROR_STOP=1 -v VERBOSITY=terse "$@"
}

# Runs a command that may take long, and keeps its errors. A kill ends this script with its code.
attempt() {
  local code=0
  "$@" 2>"$errors" || code=$?
  tail -n 20 "$errors" >&2
  if ((code > 128)); then
    fail "$code" "a process was killed"
  fi
  return "$code"
}

errors_say() {
  grep -qE "$1" "$errors"
}

wait_for_database() {
  until sql <<<'' 2>"$errors"; do
    if ((SECONDS >= patience)); then
      cat "$errors" >&2
      fail "$cannot_connect" "cannot connect to the database"
    fi
    sleep 2
  done
}

# The advisory lock by which dumps and migrations take turns. Dumps share it.
# shellcheck disable=SC2034
lock=7021230451839461207
# shellcheck disable=SC2034
locked=$WORK/locked
unlock=$WORK/unlock

# Prints SQL that waits until the condition $1 holds. It polls, because a session in the lock's queue
# holds a snapshot all the while, and a migration's CREATE INDEX CONCURRENTLY would wait for that.
sql_to_wait_until() {
  echo "DO \$\$ BEGIN WHILE NOT ($1) LOOP PERFORM pg_sleep(0.5); COMMIT; END LOOP; END \$\$;"
}

# Runs the SQL $1, which takes the lock, and creates $locked. Its session, and so the lock, lasts
# until $unlock exists or this script ends.
hold_lock() {
  {
    printf '%s\n' "$1" "\\! touch \"\$WORK/locked\""
    while [[ ! -e $unlock ]] && kill -0 $$ 2>/dev/null; do
      # This notices a lost connection, and keeps an idle one from being closed.
      echo 'SELECT;'
      sleep 1
    done
  } | sql >/dev/null
}

# An extension's tables do not count. If the question fails, the script ends.
has_tables() {
  local answer
  answer=$(
    sql <<'SQL'
SELECT EXISTS (
  SELECT FROM pg_class
  WHERE relkind IN ('r', 'p') AND relpersistence <> 't'
    AND relnamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
    AND NOT EXISTS (
      SELECT FROM pg_depend
      WHERE classid = 'pg_class'::regclass AND objid = pg_class.oid AND deptype = 'e'))
SQL
  ) || fail "$cannot_connect" "cannot ask the database for its tables"
  [[ $answer == t ]]
}

# Prints the dump's contents without the schemas that are there already, such as an extension's. Only
# its owner may set an extension's comment, which it has anyway.
contents_to_restore() {
  sql <<<"SELECT 'SCHEMA - ' || nspname FROM pg_namespace" >"$WORK/schemas" || return
  awk 'NR == FNR { exists[$0]; next }
    { entry = $0; sub(/^[0-9; ]+/, "", entry); sub(/ [^ ]*$/, "", entry) }
    !(entry in exists) && entry !~ /^COMMENT - EXTENSION /' "$WORK/schemas" "$WORK/contents"
}

# Restores the dump into the database that the variables lead to, all or nothing. The login owns
# what it makes.
restore_dump() {
  pg_restore --list "$dump" >"$WORK/contents" || return
  contents_to_restore >"$WORK/to-restore" || return
  # This address says nothing, so the variables apply. A name would be read as a connection string.
  pg_restore -w --dbname=postgresql:// --single-transaction --use-list="$WORK/to-restore" \
    --no-owner --no-privileges --no-tablespaces "$dump"
}
