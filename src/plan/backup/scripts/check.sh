#!/usr/bin/env bash
# Tells the reconciler whether the database may be restored into. It needs no storage.

# shellcheck source=src/plan/backup/scripts/client.sh
source "$(dirname "$0")/client.sh"

wait_for_database
if has_tables; then
  say "the database has tables, so nothing is restored"
  echo has-tables >"$RESULT"
else
  say "the database has no tables"
  echo no-tables >"$RESULT"
fi
