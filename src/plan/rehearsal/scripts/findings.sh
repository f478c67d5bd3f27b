#!/usr/bin/env bash
# The last step of a rehearsal. It reports what the command has done to the copy, as report.rs reads it.

# shellcheck source=src/plan/rehearsal/scripts/copy-client.sh
source "$(dirname "$0")/copy-client.sh"

# The kubelet takes no more than this, and of a longer file it takes the end.
longest_report=4096

if [[ -e $restarted ]]; then
  fail 1 "the copy's server was killed"
fi
# Our own sessions come through the socket, which the log calls [local].
if ! grep -qaE '^00000 [0-9.]+ LOG:  connection authorized' "$log"; then
  echo never-connected >"$RESULT"
  exit 0
fi

ask "$admin" >"$WORK/locks.json" <<<"SELECT coalesce(jsonb_agg(locks), '[]') FROM public.locks"
attempt ask "$PGDATABASE" -v VERBOSITY=sqlstate -f "$scripts/catalog.sql" -f "$scripts/findings.sql" >"$WORK/findings" ||
  fail 1 "cannot look into the copy"
head -c "$longest_report" "$WORK/findings" >"$RESULT"
