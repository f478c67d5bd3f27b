#!/bin/sh
# `store` files the dump in $WORK as a backup. `fetch` brings one there, unless `fetch-own` has, and
# `find` and `find-own` only look for it. `list` and `print` are for people. rclone's image has no bash.
#
# Backups are at NAMESPACE/APP/SERVER-DATABASE/TIME.dump, each with its record in TIME.json and its keys
# in TIME.keys. No file of a form that we do not make is ever touched. retention.awk and choice.awk make
# the decisions: only a pod sees the storage, and awk is the one language in that image.
set -eu
umask 027
export LC_ALL=C

scripts=$(dirname "$0")
# shellcheck source=src/plan/backup/scripts/exit-codes.sh
. "$scripts/exit-codes.sh"
# shellcheck source=src/plan/backup/scripts/place.sh
. "$scripts/place.sh"
# shellcheck source=src/plan/backup/scripts/keys.sh
. "$scripts/keys.sh"

time_form='[0-9]{8}T[0-9]{6}Z'
stem_form="[0-9]+-[0-9]+/$time_form"

# Prints what the decisions are made from: our files, and the records of the database $1.
listing() {
  sed -nE "s,^($stem_form\\.[-.a-z0-9]+|[0-9]+-[0-9]+/[-0-9a-f]+\\.mark)\$,file &,p" "$WORK/files"
  if [ -n "$1" ] && grep -q '\.json$' "$WORK/files"; then
    print_records "$1" >"$WORK/records" 2>"$errors" || return
    awk -f "$scripts/records.awk" "$WORK/records"
  fi
}

# The dump's own code has run beside the files in $WORK, in the scratch server. So only lines of the
# form $2 are taken from the file $1, and nothing is written through a name that it could have made.
handed_over() {
  grep -sEx "$2" "$WORK/$1" || true
}

# put_text TEXT PATH
put_text() {
  file=$(mktemp)
  printf '%s\n' "$1" >"$file"
  # The other provider's user may have to read it.
  chmod g+r "$file"
  if ! put_whole "$file" "$folder/$2" 2>"$errors"; then
    fail_by_errors "$storage_is_full"
  fi
  rm "$file"
}

# Kubernetes names a scheduled Job by the minute.
reason() {
  if echo "$POD_NAME" | grep -qEx "$APP-backup-first-[a-z0-9]{5}"; then
    echo migration
  elif echo "$POD_NAME" | grep -qEx "$APP-backup-[0-9]{8}-[a-z0-9]{5}"; then
    echo scheduled
  else
    echo manual
  fi
}

# Our fields come first, and then those of dump.sh.
whole_record() {
  echo '{'
  echo "    \"name\": \"$NAMESPACE/$APP/$1\","
  echo "    \"reason\": \"$(reason)\","
  if [ -n "${BEFORE_RELEASE:-}" ]; then
    echo "    \"beforeRelease\": $BEFORE_RELEASE,"
  fi
  if [ -n "${FIRST_OF:-}" ]; then
    echo "    \"firstOf\": \"$FIRST_OF\","
  fi
  echo "    \"bytes\": $(stat -c %s "$WORK/dump"),"
  tail -n +2 "$WORK/record"
}

# Marks the folder $1 as that of a database which `restore` has filled, if dump.sh left a mark.
put_mark() {
  mark=$(handed_over mark '[0-9a-f]{16}-[0-9a-f]{16}' | head -n 1)
  if [ -n "$mark" ] && ! grep -qFx "$1/$mark.mark" "$WORK/files"; then
    put_text "app-reconciler takes the newest dump in this folder for a recovery." "$1/$mark.mark"
  fi
}

put_keys() {
  earlier_keys=$(mktemp)
  before=$(grep -Ex "$stem_form\.keys" "$WORK/files" | sort -t / -k 2 | tail -n 1)
  if [ -n "$before" ] && [ -n "$(missing_keys)" ]; then
    print_file "$folder/$before" >"$earlier_keys" || say "cannot read $before"
  fi
  lines=$(keys_for_a_backup "$earlier_keys")
  rm "$earlier_keys"
  if [ -n "$lines" ]; then
    put_text "$lines" "$1"
  fi
}

# The dump goes last, or a killed pod could leave one that passes for a scheduled one with no keys.
put_backup() {
  if [ -n "${KEYS:-}" ]; then
    put_keys "${1%.*}.keys"
  fi
  if [ -e "$WORK/record" ]; then
    put_text "$(whole_record "$1")" "${1%.*}.json"
  fi
  if ! put_whole "$WORK/dump" "$folder/$1" 2>"$errors"; then
    delete_file "$folder/${1%.*}.json" 2>/dev/null || true
    delete_file "$folder/${1%.*}.keys" 2>/dev/null || true
    fail_by_errors "$storage_is_full"
  fi
  list_or_fail
  if ! grep -qFx "$1" "$WORK/files"; then
    fail "$storage_failed" "the storage does not list the new backup"
  fi
}

# Prints what to pin and what to delete. $1 is the new backup, if that is stored already.
retention() {
  if ! listing "${1%/*}" >"$WORK/listing"; then
    say "cannot read the records, so no backup is deleted"
    return
  fi
  awk -f "$scripts/retention.awk" -v new="$1" -v keep="$KEEP" \
    -v abandoned_before="$(handed_over abandoned-before "$time_form" | head -n 1)" \
    -v week_ago="$(handed_over week-ago "$time_form" | head -n 1)" \
    "$scripts/history" "$WORK/listing"
}

# A file that stays, or a pin that is missing, does not spoil the backup. A record and keys outlast their dump.
carry_out() {
  while read -r action file beside_it; do
    if [ "$action" = pin ]; then
      say "pinning $file"
      (put_text "app-reconciler keeps the dump of this name for a failed release." "$file") </dev/null || true
      continue
    fi
    say "deleting $file"
    if ! delete_file "$folder/$file" </dev/null; then
      say "cannot delete $file"
      continue
    fi
    for other in $beside_it; do
      delete_file "$folder/$other" </dev/null || say "cannot delete $other"
    done
  done
}

# Prints a line of the report with the other databases of the server $1 that have no folder here.
unsaved_databases() {
  handed_over other-databases '[0-9]+ [0-9a-f]+' | while read -r id digits; do
    if ! grep -q "^$1-$id/.*\\.dump\$" "$WORK/files"; then
      echo "$digits"
    fi
  done | awk 'NR <= 4 { names = names " " $0 } END { if (NR) print "unsaved " NR names }'
}

# The next step runs as the app's user, who shares only a group with this one.
make_room_for_files() {
  if [ -n "${FILES_FOLLOW:-}" ] && [ -z "$REMOTE" ]; then
    (umask 007 && mkdir -p "$folder/files") || true
  fi
}

store() {
  if [ ! -e "$WORK/name" ]; then
    echo no-tables >"$RESULT"
    return
  fi
  name=$(handed_over name "$stem_form\\.(dump|unverified)" | head -n 1)
  if [ -z "$name" ] || [ -n "$(find "$WORK" -maxdepth 1 -type l)" ]; then
    fail "$dump_failed" "the dump or its name was tampered with"
  fi
  list_or_fail
  retention "" | carry_out
  put_mark "${name%/*}"
  put_backup "$name"
  say "stored $NAMESPACE/$APP/$name"
  # The earlier backups may be all that still has a lost key.
  if [ -z "$(missing_keys)" ]; then
    retention "$name" | carry_out
  fi
  make_room_for_files

  cause=$(handed_over cause '[123][0-9]' | head -n 1)
  if [ -n "$cause" ]; then
    { echo "kept $NAMESPACE/$APP/$name" && handed_over warnings 'server [0-9]+'; } >"$RESULT"
    # A failure here would keep the files from their turn, so that step ends with this code.
    if [ -n "${FILES_FOLLOW:-}" ]; then
      return
    fi
    fail "$cause" "it is not known to restore; the log of the container dump says why"
  fi
  {
    echo "stored $NAMESPACE/$APP/$name"
    handed_over warnings 'superuser|locks [0-9]+'
    unsaved_databases "${name%%-*}"
    missing_keys | sed -n '1s/.*/lost-keys/p'
  } >"$RESULT"
}

# Prints the backup that the arguments for choice.awk ask for, if there is one.
choose() {
  awk -f "$scripts/choice.awk" "$@" "$WORK/listing"
}

find_own() {
  list_or_fail
  listing "" >"$WORK/listing"
  name=$(choose -v mark="${MARK:?}" -v since="$SINCE")
}

find_named() {
  list_or_fail
  if ! listing "${BEFORE:+*}" >"$WORK/listing"; then
    fail_by_errors "$no_scratch_space"
  fi
  cat "$scripts/history" >>"$WORK/listing"
  name=$(choose -v before="$BEFORE" -v exactly="${BACKUP:-}")
  if [ -z "$name" ]; then
    fail_with_what_there_is
  fi
}

fail_with_what_there_is() {
  grep -Ex "$stem_form\\.dump" "$WORK/files" | sort -r -t / -k 2 | sed "s,^,$NAMESPACE/$APP/," >"$WORK/there"
  sed 's/^/there is /' "$WORK/there" >&2
  head -n 5 "$WORK/there" | sed 's/^/there /' >"$RESULT"
  if [ -n "$BEFORE" ] && [ -s "$WORK/there" ]; then
    fail "$no_backup_at_that_time" "the database that the app used at $BEFORE has no backup from then or earlier"
  fi
  fail "$no_backup" "$NAMESPACE/$APP has no such backup there"
}

download() {
  say "fetching $NAMESPACE/$APP/$name"
  its_record=${name%.*}.json
  if ! grep -Fx -e "$name" -e "$its_record" "$WORK/files" | copy_out "$WORK/fetched" 2>"$errors"; then
    fail_by_errors "$no_scratch_space"
  fi
  mv "$WORK/fetched/$name" "$WORK/dump"
  if [ -e "$WORK/fetched/$its_record" ]; then
    mv "$WORK/fetched/$its_record" "$WORK/record"
  fi
}

download_keys() {
  its_keys=${name%.*}.keys
  if [ -n "${FETCH_KEYS:-}" ] && grep -qFx "$its_keys" "$WORK/files" &&
    ! copy_file "$folder/$its_keys" "$WORK/backup-keys" 2>"$errors"; then
    fail_by_errors "$no_scratch_space"
  fi
}

# fetch HOW_TO_FIND WHAT_TO_DO_THEN
fetch() {
  if [ -e "$WORK/name" ]; then
    say "the database has a backup of its own, so that one is restored"
    return
  fi
  "$1"
  if [ -n "$name" ]; then
    "$2"
    echo "$NAMESPACE/$APP/$name" >"$WORK/name"
  fi
}

# A failure counts only if the database turns out to be empty, so it is left for check.sh.
look() {
  if [ -e "$WORK/failure" ]; then
    return
  fi
  : >"$WORK/failure.result"
  RESULT=$WORK/failure.result sh "$0" "$1" 2>"$WORK/failure.log" || echo "$?" >"$WORK/failure"
}

# For the command `backups`. The last line shows that nothing was cut off.
list() {
  list_or_fail
  sed 's/^/file /' "$WORK/files"
  if grep -qE '\.(dump|unverified)$' "$WORK/files"; then
    { list_sizes >"$WORK/sizes" && print_records '*' >"$WORK/records"; } 2>"$errors" || fail_by_errors "$no_scratch_space"
    sed 's/^/size /' "$WORK/sizes"
    cat "$WORK/records"
  fi
  printf '\nend\n'
}

case $1 in
  list) list ;;
  print) print_file "$folder/$2" 2>"$errors" || fail_by_errors "$no_scratch_space" ;;
  store) store ;;
  fetch-own) fetch find_own download ;;
  fetch) fetch find_named download ;;
  find-own) look only-find-own ;;
  find) look only-find ;;
  only-find-own) fetch find_own download_keys ;;
  only-find) fetch find_named download_keys ;;
esac
