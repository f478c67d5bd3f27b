# shellcheck shell=bash
# What the steps beside the copy's server share. Their variables have the copy's login.

# shellcheck source=src/plan/backup/scripts/client.sh
source "$(dirname "$0")/client.sh"
# shellcheck source=src/plan/backup/scripts/scratch.sh
source "$scripts/scratch.sh"

log=$WORK/copy.log
# It exists once the server has had to start a second time.
restarted=$WORK/restarted

# ask DATABASE [ARGUMENTS OF PSQL...]
ask() {
  local copy=$PGDATABASE
  PGHOST=$WORK PGUSER=$admin PGDATABASE=$1 PGOPTIONS='' PGTARGETSESSIONATTRS=any PGCLIENTENCODING=UTF8 \
    sql -v copy="$copy" "${@:2}"
}

# Prints lines for the report. The log quotes rows, so only an error's code is taken from it.
trouble() {
  if [[ -e $restarted ]]; then
    echo killed
  fi
  if errors=$log ran_out_of_scratch_space; then
    echo disk-full
  fi
  sed -nE 's/^([0-9A-Z]{5}) [0-9.]+ ERROR: .*/error \1/p' "$log" | tail -n 1
}
