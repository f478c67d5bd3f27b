#!/usr/bin/env bash
# Tells check.sh if the database that the app is leaving has no tables, so that nothing is left
# behind. One that does not answer may have had some.

# shellcheck source=src/plan/backup/scripts/client.sh
source "$(dirname "$0")/client.sh"

if [[ $(ask_for_tables) == f ]]; then
  touch "$WORK/last-is-empty"
fi
