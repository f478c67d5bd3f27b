#!/usr/bin/env bash
# The second half of a restore. It fills an empty database from the dump that storage.sh fetched.

# shellcheck source=src/plan/backup/scripts/client.sh
source "$(dirname "$0")/client.sh"
# shellcheck source=src/plan/backup/scripts/load.sh
source "$scripts/load.sh"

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

# The rows are worth more than their record.
drop_damaged_record() {
  if [[ -e $record ]] && ! PGCLIENTENCODING=UTF8 sql >/dev/null 2>&1 <<'SQL'; then
\set record `cat "$WORK/record"`
SELECT jsonb_object_keys(:'record'::jsonb)
SQL
    # The question may have failed for another reason.
    sql <<<'' || fail "$interrupted" "the connection was lost, and nothing is restored"
    say "the backup's record cannot be read, so it is restored like one that has none"
    rm "$record"
  fi
}

# Prints what the record says to have migrated on this data.
migrated() {
  sql <<'SQL'
\set record `cat "$WORK/record"`
SELECT concat_ws(' ', 'migrated', migrated ->> 'version', migrated ->> 'images')
FROM jsonb_extract_path(:'record'::jsonb, 'migrated') AS migrated WHERE migrated IS NOT NULL
SQL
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
drop_damaged_record
say "restoring $name"
if ! load_dump; then
  if errors_say 'terminating connection|closed the connection|no connection to|connection to server'; then
    fail "$interrupted" "the connection was lost, and nothing is restored"
  fi
  fail "$(cause_of_failure "$database_is_full")" "the backup does not restore, and the database is as it was"
fi
echo "restored $name" >"$RESULT"

# The rows are in, so a failure from here on is not the restore's.
{ migrated && cat "$remarks"; } >>"$RESULT" || true
say "restored $name"
