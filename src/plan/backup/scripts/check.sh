#!/usr/bin/env bash
# Tells the reconciler whether the database may be restored into. If that is so and a restore is to
# follow, it fails unless storage.sh has found the backup, so that no app is stopped in vain.

# shellcheck source=src/plan/backup/scripts/client.sh
source "$(dirname "$0")/client.sh"

require_backup() {
  local version
  if [[ -e $WORK/failure ]]; then
    cat "$WORK/failure.log" >&2
    cat "$WORK/failure.result" >"$RESULT"
    exit "$(<"$WORK/failure")"
  fi
  if [[ ! -e $WORK/name ]]; then
    fail "$no_backup" "there is no place to look for a backup in"
  fi
  version=$(other_major_version)
  if [[ -n $version ]]; then
    echo "server $version" >"$RESULT"
    fail "$other_version" "the server is PostgreSQL $version, and this image is not"
  fi
}

wait_for_database
if has_tables; then
  say "the database has tables, so nothing is restored"
  echo has-tables >"$RESULT"
  exit 0
fi
say "the database has no tables"
if [[ ${NEEDS_BACKUP:-} == true ]]; then
  require_backup
fi
if [[ -e $WORK/last-is-empty ]]; then
  echo nothing-lost >"$RESULT"
else
  echo no-tables >"$RESULT"
fi
