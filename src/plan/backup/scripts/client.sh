# shellcheck shell=bash
# What the scripts that speak to the database share. They know it only by the app's PG* variables.
set -euo pipefail
# The group may read, since another pod of this namespace may run as another user.
umask 027

# Beside the scripts are the reconciler's notes for them, which facts.rs describes.
scripts=$(dirname "$0")
# shellcheck source=src/plan/backup/scripts/exit-codes.sh
source "$scripts/exit-codes.sh"

export PGCONNECT_TIMEOUT=10
# A primary may be restarting, or a new password may be on its way to it.
patience=180
# shellcheck disable=SC2034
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
  PGOPTIONS="${PGOPTIONS:-} -c search_path=pg_catalog -c statement_timeout=0" \
    psql -XAtqw -v ON_ERROR_STOP=1 -v VERBOSITY=terse "$@"
}

# Runs a command that may take long, and keeps its errors. A kill ends this script with its code.
attempt() {
  local code=0
  "$@" 2>"$errors" || code=$?
  errors_without_rows | tail -n 20 >&2
  if ((code > 128)); then
    fail "$code" "a process was killed"
  fi
  return "$code"
}

# The details of an error quote rows, and so may its message. That is shown only if its code says that
# it is about the schema or the server, and no function has raised it.
errors_without_rows() {
  local harmless='42(501|P0[167]|70[34]|710|883)|0A000|(08|28|3[DF]|5[3578])...'
  if errors_say exec_stmt_raise; then
    harmless=none
  fi
  sed -nE -e "/^(psql:[^ ]* )?ERROR:  ($harmless):/ { p; d; }" \
    -e 's/^(psql:[^ ]* )?(ERROR:  [0-9A-Z]{5}):.*/\2/p; t' \
    -e 's/^(CONTEXT:  )?((COPY|PL.pgSQL function) [^ ]* line [0-9]+).*/\2/p; t' \
    -e '/^(TABLE|CONSTRAINT) NAME: /p' \
    -e '/^(psql|pg_dump|pg_restore|initdb|postgres): (error|could)|^(psql:[^ ]* )?(ERROR|FATAL|PANIC): /p' \
    "$errors"
}

errors_say() {
  grep -qE "$1" "$errors"
}

# A disk that is full has no room for the error that says so.
ran_out_of_scratch_space() {
  [[ $(stat -f -c '%a' "$WORK") == 0 ]] || errors_say 'No space left on device'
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

# Prints t or f. An extension's tables do not count.
ask_for_tables() {
  sql <<'SQL'
SELECT EXISTS (
  SELECT FROM pg_class
  WHERE relkind IN ('r', 'p') AND relpersistence <> 't'
    AND relnamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
    AND NOT EXISTS (
      SELECT FROM pg_depend
      WHERE classid = 'pg_class'::regclass AND objid = pg_class.oid AND deptype = 'e'))
SQL
}

# If the question fails, the script ends.
has_tables() {
  local answer
  answer=$(ask_for_tables) || fail "$cannot_connect" "cannot ask the database for its tables"
  [[ $answer == t ]]
}

major_version() {
  pg_dump --version | grep -oE '[0-9]+' | head -n 1
}

# Prints the server's major version if these programs are of another. A dump is only sure to be
# readable by, and to restore into, the version that made it.
other_major_version() {
  local server
  server=$(sql <<<"SELECT current_setting('server_version_num')::int / 10000")
  if [[ $server != "$(major_version)" ]]; then
    echo "$server"
  fi
}
