#!/bin/sh
# `store` files the dump in $WORK as a backup, and `fetch` brings one there, unless `fetch-own` has.
# The place is rclone's $REMOTE, or else the directory $BACKUPS. rclone's image has no bash.
#
# Backups are at NAMESPACE/APP/SERVER-DATABASE/TIME.dump. No file of another form is ever touched.
set -eu
umask 027
export LC_ALL=C

# shellcheck source=src/plan/backup/scripts/exit-codes.sh
. "$(dirname "$0")/exit-codes.sh"

time_form='[0-9]{8}T[0-9]{6}Z'
backup_form="[0-9]+-[0-9]+/$time_form\\.dump"
errors=$WORK/errors

case $REMOTE in
  '') folder=$BACKUPS/$NAMESPACE/$APP ;;
  *: | */) folder=$REMOTE$NAMESPACE/$APP ;;
  *) folder=$REMOTE/$NAMESPACE/$APP ;;
esac

# All of its configuration is in the environment, and only $WORK can be written. rclone would try
# to create an S3 bucket before each upload, which keys for that one bucket may not.
call_rclone() {
  HOME=$WORK TMPDIR=$WORK RCLONE_S3_NO_CHECK_BUCKET=${RCLONE_S3_NO_CHECK_BUCKET:-true} \
    rclone --config '' "$@"
}

# Prints the path of each file in a database's folder, as DATABASE/FILE.
list_files() {
  if [ -n "$REMOTE" ]; then
    # 3 says that there is no such folder.
    call_rclone lsf --recursive --max-depth 2 --files-only -- "$folder" || [ $? = 3 ]
  elif [ -d "$folder" ]; then
    (cd "$folder" && find . -mindepth 2 -maxdepth 2 -type f) >"$WORK/found" || return
    cut -c 3- "$WORK/found"
  fi
}

# copy_file FROM TO
copy_file() {
  if [ -n "$REMOTE" ]; then
    call_rclone copyto -- "$1" "$2"
  else
    mkdir -p "$(dirname "$2")" && cp "$1" "$2" && sync "$2"
  fi
}

# rename_file FROM TO
rename_file() {
  if [ -n "$REMOTE" ]; then
    call_rclone moveto -- "$1" "$2"
  else
    mv "$1" "$2" && sync "$(dirname "$2")"
  fi
}

delete_file() {
  if [ -n "$REMOTE" ]; then
    call_rclone deletefile -- "$1"
  else
    rm -f "$1"
  fi
}

# An object store cannot, and has no need to: an object appears only once it is whole.
can_rename() {
  if [ -n "$REMOTE" ] && call_rclone backend features -- "$folder" | grep -q '"Move": false'; then
    return 1
  fi
}

# put_whole FILE PATH
put_whole() {
  partial=${2%.dump}.$POD_NAME.partial
  if ! can_rename; then
    copy_file "$1" "$2"
  elif ! copy_file "$1" "$partial" || ! rename_file "$partial" "$2"; then
    delete_file "$partial" 2>/dev/null
    return 1
  fi
}

errors_say() {
  grep -qiE "$1" "$errors"
}

# Ends the script with the code for what is in $errors. $1 is the code for a lack of space.
fail_by_errors() {
  tail -n 10 "$errors" >&2
  if errors_say 'no space left|disk (space|full)|quota|insufficient ?storage|storage ?full'; then
    fail "$1" "there is no space for the backup"
  elif errors_say '(code|error):? 40[13]|access ?denied|forbidden|unauthori[sz]ed|unable to authenticate'; then
    fail "$storage_refuses_login" "the storage refuses the login"
  elif errors_say "didn't find section in config"; then
    fail "$storage_is_not_defined" "the Secret does not define the remote"
  fi
  fail "$storage_failed" "cannot use the storage"
}

# A folder that we may not enter would pass for one with no backups.
check_access() {
  for directory in "$BACKUPS" "$BACKUPS/$NAMESPACE" "$folder"; do
    if [ -d "$directory" ] && [ ! -x "$directory" ]; then
      fail "$claim_is_closed" "the user $(id -u) may not enter $directory"
    fi
  done
}

list_or_fail() {
  if [ -z "$REMOTE" ]; then
    check_access
  fi
  if ! list_files >"$WORK/files" 2>"$errors"; then
    fail_by_errors "$storage_is_full"
  fi
}

# Deletes the files that its input names. One that stays does not spoil the backup.
delete_files() {
  while read -r file; do
    say "deleting $file"
    if ! delete_file "$folder/$file" </dev/null; then
      say "cannot delete $file"
    fi
  done
}

# Prints what killed backups of the database $1 left.
abandoned_files() {
  grep -Ex "$1/$time_form\\.[-.a-z0-9]+\\.partial" "$WORK/files" |
    awk -F / -v before="$(cat "$WORK/abandoned-before")" '$2 < before'
}

# Prints the backups of the database $1 that are too many, now that there is the new one $2. Only
# older ones count, or two backups that ran side by side would delete each other. Those from before
# a migration do not count, or a day of deploys would rotate every nightly backup away.
surplus_backups() {
  sed -n 's/\.release$/.dump/p' "$WORK/files" >"$WORK/of-releases"
  grep -Ex "$1/$time_form\\.dump" "$WORK/files" |
    awk -v new="$2" -v list="$WORK/of-releases" '
      BEGIN { while ((getline name <list) > 0) of_release[name] }
      $0 < new && !($0 in of_release)' |
    sort -r | tail -n "+$KEEP"
}

# The same for a backup before a migration, each with its mark. The reconciler names in $SPARED the
# times of those that the history of releases rests on.
surplus_release_backups() {
  grep -Ex "$1/$time_form\\.release" "$WORK/files" |
    awk -F '[/.]' -v new="$2" -v spared="$SPARED" '
      $0 < new && !index(spared, $2) { print $1 "/" $2 ".dump"; print $0 }'
}

# Marks the backup $1 as one from before a migration.
put_release_mark() {
  rm -f "$WORK/release"
  echo "app-reconciler took the dump of this name before a migration." >"$WORK/release"
  if ! copy_file "$WORK/release" "$folder/${1%.dump}.release" 2>"$errors"; then
    fail_by_errors "$storage_is_full"
  fi
}

# Marks the folder $1 as that of a database which `restore` has filled, if dump.sh left a mark.
put_mark() {
  mark_name=$(grep -sEx -m 1 '[0-9a-f]{16}-[0-9a-f]{16}' "$WORK/mark") || return 0
  if grep -qFx "$1/$mark_name.mark" "$WORK/files"; then
    return 0
  fi
  rm -f "$WORK/mark"
  echo "app-reconciler takes the newest dump in this folder for a recovery." >"$WORK/mark"
  if ! copy_file "$WORK/mark" "$folder/$1/$mark_name.mark" 2>"$errors"; then
    fail_by_errors "$storage_is_full"
  fi
}

store() {
  if [ ! -e "$WORK/name" ]; then
    echo no-tables >"$RESULT"
    return
  fi
  name=$(cat "$WORK/name")
  # The dump's own code has run beside this file, in the scratch server.
  if [ "$(echo "$name" | grep -Ex "$backup_form" | head -n 1)" != "$name" ] || [ -L "$WORK/dump" ]; then
    fail "$dump_failed" "the dump or its name was tampered with"
  fi
  database=${name%/*}
  list_or_fail
  abandoned_files "$database" | delete_files

  put_mark "$database"
  if [ -n "${SPARED:-}" ]; then
    put_release_mark "$name"
  fi
  if ! put_whole "$WORK/dump" "$folder/$name" 2>"$errors"; then
    fail_by_errors "$storage_is_full"
  fi
  list_or_fail
  if ! grep -qFx "$name" "$WORK/files"; then
    fail "$storage_failed" "the storage does not list the new backup"
  fi
  say "stored $NAMESPACE/$APP/$name"
  if [ -z "${SPARED:-}" ]; then
    surplus_backups "$database" "$name" | delete_files
  elif [ "$SPARED" != all ]; then
    surplus_release_backups "$database" "$name" | delete_files
  fi
  echo "stored $NAMESPACE/$APP/$name" >"$RESULT"
}

# Prints the newest backup at or before $BEFORE, whichever of the app's databases it is of.
chosen_backup() {
  grep -Ex "$backup_form" "$WORK/files" |
    awk -F / -v latest="${BEFORE:-99999999T999999Z}.dump" '$2 <= latest' |
    sort -t / -k 2 | tail -n 1
}

# Prints the newest backup that is in a folder with the mark $MARK, or was begun since $SINCE.
newest_own_backup() {
  marked=$(grep -F "/$MARK.mark" "$WORK/files" | cut -d / -f 1 | tr '\n' ' ')
  grep -Ex "$backup_form" "$WORK/files" |
    awk -F / -v marked=" $marked" -v since="${SINCE:-99999999T999999Z}.dump" \
      'index(marked, " " $1 " ") || $2 >= since' |
    sort -t / -k 2 | tail -n 1
}

fetch_own() {
  list_or_fail
  name=$(newest_own_backup)
  if [ -n "$name" ]; then
    download "$name"
  fi
}

fetch() {
  if [ -e "$WORK/name" ]; then
    say "the database has a backup of its own, so that one is restored"
    return
  fi
  list_or_fail
  name=$(chosen_backup)
  if [ -z "$name" ]; then
    fail "$no_backup" "$NAMESPACE/$APP has no backup there${BEFORE:+ at or before $BEFORE}"
  fi
  download "$name"
}

download() {
  name=$1
  say "fetching $NAMESPACE/$APP/$name"
  if ! copy_file "$folder/$name" "$WORK/dump" 2>"$errors"; then
    fail_by_errors "$no_scratch_space"
  fi
  echo "$NAMESPACE/$APP/$name" >"$WORK/name"
}

case $1 in
  store) store ;;
  fetch-own) fetch_own ;;
  fetch) fetch ;;
esac
