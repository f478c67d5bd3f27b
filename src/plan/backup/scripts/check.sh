#!/usr/bin/env bash
# Tells the reconciler whether the database may be restored into. If that is so and a restore is to
# follow, it fails unless storage.sh has found the backup, so that no app is stopped in vain.

# shellcheck source=src/plan/backup/scripts/client.sh
source "$(dirname "$0")/client.sh"
# shellcheck source=src/plan/backup/scripts/compare-keys.sh
source "$scripts/compare-keys.sh"

fail_as_the_search_did() {
  cat "$WORK/failure.log" >&2
  cat "$WORK/failure.result" >"$RESULT"
  exit "$(<"$WORK/failure")"
}

require_backup() {
  local version
  if [[ -e $WORK/failure ]]; then
    fail_as_the_search_did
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

# The rows may have outlasted their keys, as on a server that someone else runs. No key must be
# made anew before the storage has said whether it has one.
require_an_answer_on_missing_keys() {
  if [[ -n ${KEYS:-} && -n $(missing_keys) && -e $WORK/failure && $(<"$WORK/failure") != "$no_backup" ]]; then
    fail_as_the_search_did
  fi
}

# report FINDING WHICH_KEYS
report() {
  echo "$1" >"$WORK/report"
  report_keys "$2" >>"$WORK/report"
  cat "$WORK/report" >"$RESULT"
}

wait_for_database
if has_tables; then
  say "the database has tables, so nothing is restored"
  require_an_answer_on_missing_keys
  report has-tables only-missing
  exit 0
fi
say "the database has no tables"
if [[ ${NEEDS_BACKUP:-} == true ]]; then
  require_backup
fi
if [[ -e $WORK/last-is-empty ]]; then
  report nothing-lost all
else
  report no-tables all
fi
