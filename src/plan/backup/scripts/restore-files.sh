#!/bin/sh
# Adds to each volume the files that it lacks: from the first snapshot after the dump $BACKUP, or with
# none from the newest. It never changes or deletes a file that is there.
#
# restic writes a file in place, so a killed pod would leave half of one, which the next pod would
# take for the app's. So the files are gathered in a folder of the volume, and renamed once all are whole.

# shellcheck source=src/plan/backup/scripts/restic.sh
. "$(dirname "$0")/restic.sh"

exists() {
  [ -e "$1" ] || [ -L "$1" ]
}

is_folder() {
  [ -d "$1" ] && [ ! -L "$1" ]
}

clear_stage() {
  if [ -e "$stage" ]; then
    chmod -R u+rwX "$stage"
    rm -rf "$stage"
  fi
}

# Runs the command $2 in the stage, on the path of each entry of the volume that is of the type $1.
# shellcheck disable=SC2016,SC2086
for_each_entry() {
  (cd "$volume_path" && find . -path "./$staging" -prune -o -path ./lost+found -prune -o $1 \
    -exec sh -c 'cd "$0" && '"$2"' "$@"' "$stage" {} +) 2>"$errors"
}

# An empty file stands for each that the volume has, so that restic fetches only the others.
set_up_stage() {
  mkdir "$stage" 2>"$errors" && for_each_entry '-type d' 'mkdir -p' && for_each_entry '! -type d' touch
}

gather() {
  while read -r id _; do
    call_restic restore --no-lock --overwrite never --include-xattr 'user.*' --target "$stage" \
      "$id:/$(basename "$volume_path")" >&2 || return
  done <"$WORK/chosen"
}

# restic would make a hard link to an empty stand-in just as to the real file.
gather_all() {
  gather || return
  find "$stage" -type f -size 0 -links +1 -print0 >"$WORK/links"
  if [ -s "$WORK/links" ]; then
    xargs -0 rm -f <"$WORK/links"
    gather
  fi
}

# A folder can move to another only if it may be written to.
move() {
  if ! is_folder "$1" || [ -w "$1" ]; then
    mv "$1" "$2"
    return
  fi
  chmod u+w "$1" && mv "$1" "$2" && chmod u-w "$2"
}

# Moves from the folder $1 to the folder $2 whatever that lacks.
add_what_is_missing() (
  chmod u+rwx "$1" || exit
  if [ ! -w "$2" ] && chmod u+w "$2" 2>/dev/null; then
    trap 'chmod u-w "$closed"' EXIT
    closed=$2
  fi
  for entry in "$1"/* "$1"/.[!.]* "$1"/..?*; do
    target=$2/${entry##*/}
    if ! exists "$entry"; then
      continue
    elif ! exists "$target"; then
      move "$entry" "$target" || exit
    elif is_folder "$entry" && is_folder "$target"; then
      add_what_is_missing "$entry" "$target" || exit
    fi
  done
)

fail_in_the_volume() {
  clear_stage || true
  if errors_say 'permission denied|operation not permitted'; then
    tail -n 10 "$errors" >&2
    fail "$files_are_closed" "the user $(id -u) may not read or write some files"
  fi
  fail_as_restic_did "$volume_is_full"
}

# restore VOLUME PATH
restore() {
  volume_path=$2 stage=$2/$staging
  dump_time=$(basename "${BACKUP:-}" | cut -d . -f 1)
  awk -f "$scripts/snapshots.awk" -v volume="$1" -v after="$dump_time" "$WORK/snapshots" >"$WORK/chosen"
  if [ -e "$shared/restored-$1" ] || ! read -r _ time state <"$WORK/chosen"; then
    return
  fi
  say "restoring the volume $1 as of $time"
  clear_stage
  { set_up_stage && gather_all; } || fail_in_the_volume
  # The app's user is not known, and is another than this one.
  if [ -n "${SHARE_WITH_GROUP:-}" ]; then
    chmod -R g+rwX "$stage"
  fi
  sync
  add_what_is_missing "$stage" "$volume_path" 2>"$errors" || fail_in_the_volume
  clear_stage
  sync
  touch "$shared/restored-$1"
  echo "volume $1 $time $state" >>"$WORK/report"
}

# With $ONLY_WITH_DUMP, a later step looks in another place that the dump may have come from.
is_the_right_place() {
  [ -z "${ONLY_WITH_DUMP:-}" ] || grep -qFx "$BACKUP" "$WORK/files"
}

echo files >"$WORK/report"
list_or_fail
if has_repository && is_the_right_place; then
  list_snapshots || fail_as_restic_did "$no_scratch_space"
  while [ $# -gt 0 ]; do
    restore "$1" "$2"
    shift 2
  done
fi
cat "$WORK/report" >"$RESULT"
