#!/bin/sh
# The last step of a backup. The dump is stored already, and this takes a snapshot of each volume.

# shellcheck source=src/plan/backup/scripts/restic.sh
. "$(dirname "$0")/restic.sh"

# restic's exit code for a snapshot that lacks some files.
could_not_read=3

# A pod that was killed while it made the repository has left a key, and restic would refuse to go on.
clear_a_false_start() {
  list_folder "$folder/files/snapshots" >"$WORK/earlier" && list_folder "$folder/files/keys" >"$WORK/keys" || return
  if [ ! -s "$WORK/earlier" ]; then
    while read -r key; do
      delete_file "$folder/files/keys/$key" </dev/null || return
    done <"$WORK/keys"
  fi
}

# restic gives later files the rights of the first, and the app's user may be another by then.
make_repository() {
  clear_a_false_start 2>"$errors" || fail_by_errors "$storage_is_full"
  call_restic init >/dev/null || fail_as_restic_did "$storage_is_full"
  if [ -z "$REMOTE" ]; then
    find "$RESTIC_REPOSITORY" -user "$(id -u)" -exec chmod g+rwX {} +
  fi
}

# What a snapshot has stored before it failed must not take the next dump's room.
give_up() {
  cp "$errors" "$WORK/first-errors"
  call_restic prune --max-repack-size 0 >/dev/null || true
  mv "$WORK/first-errors" "$errors"
  fail_as_restic_did "$storage_is_full"
}

# save VOLUME PATH
save() {
  say "taking a snapshot of the volume $1"
  code=0
  cd "$(dirname "$2")"
  call_restic backup --retry-lock 30m --host "$1" --group-by host --tag "$stem" \
    --exclude "$2/lost+found" --exclude "$2/$staging" -- "$(basename "$2")" >&2 || code=$?
  if [ "$code" = "$could_not_read" ]; then
    tail -n 10 "$errors" >&2
    call_restic tag --retry-lock 30m --host "$1" --tag "$stem" --set "$stem+incomplete" >/dev/null || give_up
    is_incomplete=true
  elif [ "$code" != 0 ]; then
    give_up
  fi
}

# The snapshots are listed before the dumps, so that one which another backup has just taken does not
# seem to have lost its dump.
forget_what_has_lost_its_dump() {
  list_snapshots && list_files >"$WORK/files" 2>"$errors" || return
  sed 's/^/file /' "$WORK/files" | awk -f "$scripts/snapshots.awk" - "$WORK/snapshots" >"$WORK/surplus" || return
  if [ -s "$WORK/surplus" ]; then
    # shellcheck disable=SC2046
    call_restic forget --prune $(cat "$WORK/surplus") >/dev/null
  fi
}

if [ ! -e "$shared/name" ]; then
  exit 0
fi
stem=$(grep -Eo '^[0-9]+-[0-9]+/[0-9]{8}T[0-9]{6}Z' "$shared/name" | head -n 1)

list_or_fail
if has_repository; then
  # This takes only the locks of pods that were killed.
  call_restic unlock >/dev/null || true
else
  make_repository
fi
is_incomplete=false
while [ $# -gt 0 ]; do
  save "$1" "$2"
  shift 2
done
if ! forget_what_has_lost_its_dump; then
  tail -n 10 "$errors" >&2
  say "cannot delete earlier snapshots, so the next backup tries again"
fi

if [ "$is_incomplete" = true ]; then
  fail "$files_are_closed" "the user $(id -u) may not read some files"
fi
cause=$(grep -sEx '[123][0-9]' "$shared/cause" | head -n 1)
if [ -n "$cause" ]; then
  fail "$cause" "the files are stored, and the dump is not known to restore"
fi
