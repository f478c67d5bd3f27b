#!/usr/bin/env bash
# The second half of a restore. It fills an empty database from the dump that storage.sh fetched.

# shellcheck source=src/plan/backup/scripts/client.sh
source "$(dirname "$0")/client.sh"

can_create_extension() {
  sql -v name="$1" <<'SQL'
BEGIN;
SET search_path = public;
CREATE EXTENSION IF NOT EXISTS :"name" CASCADE;
ROLLBACK;
SQL
}

# Names all that are missing, where the restore would stop at the first.
check_extensions() {
  local name missing=()
  while read -r name; do
    if ! can_create_extension "$name"; then
      missing+=("$name")
    fi
  done < <(pg_restore --list "$dump" | sed -nE 's/^[0-9; ]+ EXTENSION - //p')
  if ((${#missing[@]} > 0)); then
    wait_for_database
    echo "lacks ${missing[*]}" >"$RESULT"
    fail "$lacks_extension" "this login cannot create the extensions ${missing[*]}"
  fi
}

# One at a time, since a grant to a role that this server lacks must not stop the others.
restore_privileges() {
  grep -E '^[0-9; ]+ (DEFAULT )?ACL ' "$WORK/contents" >"$WORK/privileges" || return 0
  pg_restore --file=- --no-owner --use-list="$WORK/privileges" "$dump" | psql -Xqw >/dev/null
}

wait_for_database
if has_tables; then
  say "the database has tables, so nothing is restored"
  echo has-tables >"$RESULT"
  exit 0
fi
if [[ ! -e $WORK/name ]]; then
  fail "$no_backup" "the database has no backup of its own, and what first filled it is gone"
fi
check_extensions

name=$(<"$WORK/name")
say "restoring $name"
if ! attempt restore_dump; then
  if errors_say 'No space left on device'; then
    fail "$database_is_full" "the database's volume is too small for the backup"
  fi
  if errors_say max_locks_per_transaction; then
    fail "$too_few_locks" "the backup has too many objects for one transaction on this server"
  fi
  if errors_say 'terminating connection|closed the connection|no connection to|connection to server'; then
    fail "$interrupted" "the connection was lost, and nothing is restored"
  fi
  fail "$does_not_restore" "the backup does not restore, and the database is as it was"
fi
echo "restored $name" >"$RESULT"

# The rows are in, so a failure from here on is not the restore's.
restore_privileges || true
sql <<<'SET client_min_messages = error; ANALYZE' || true
say "restored $name"
