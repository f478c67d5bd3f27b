#!/usr/bin/env bash
# The first step of a rehearsal, and the only one with the real login. It leaves a copy of the
# database in $WORK, with its server stopped, and a description of its tables.

# shellcheck source=src/plan/backup/scripts/client.sh
source "$(dirname "$0")/client.sh"
# shellcheck source=src/plan/backup/scripts/load.sh
source "$scripts/load.sh"
# shellcheck source=src/plan/backup/scripts/dumping.sh
source "$scripts/dumping.sh"
# shellcheck source=src/plan/backup/scripts/scratch.sh
source "$scripts/scratch.sh"

warnings=$WORK/warnings

prepare_the_copy() {
  # The restore may have needed more rights than the migration will have.
  if is_a_plain_login; then
    as_admin "$PGDATABASE" <<<'ALTER ROLE :"login" NOSUPERUSER' || return
  fi
  as_admin "$PGDATABASE" -v admin="$admin" -v before="$WORK/before.json" -v settings="$WORK/settings.conf" \
    -f "$scripts/catalog.sql" -f "$scripts/before.sql"
}

wait_for_database
wait_for_migration
if ! has_tables; then
  fail "$nothing_to_copy" "the database has no tables, so the migration needs no rehearsal"
fi
version=$(other_major_version)
if [[ -n $version ]]; then
  echo "server $version" >"$RESULT"
  fail "$other_version" "the server is PostgreSQL $version, and this image is not"
fi

begin_record
say "dumping the database"
take_dump
touch "$unlock" "$warnings"

say "restoring the dump into a scratch server"
cause=
verify
if [[ -n $cause ]]; then
  fail "$cause" "the copy cannot be made"
fi
rm "$dump"
attempt prepare_the_copy || fail "$(cause_of_failure "$no_scratch_space")" "the copy cannot be read"

kill -INT "$server"
wait "$server" || fail "$no_scratch_space" "the copy cannot be written out"
trap - EXIT
cat "$WORK/settings.conf" >>"$scratch/postgresql.conf"
