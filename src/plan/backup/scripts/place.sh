# shellcheck shell=sh disable=SC2154
# The files of one Application's backups, in rclone's $REMOTE or else in the directory $BACKUPS.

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

# An object store has no folders, so only its bucket can be missing.
lacks_bucket() {
  path=${folder#?*:}
  path=${path#/}
  call_rclone backend features -- "$folder/" | grep -q '"BucketBased": true' || return
  call_rclone lsf --dirs-only -- "${folder%"$path"}${path%%/*}/" >/dev/null
  [ $? = 3 ]
}

# Prints the path of each file in a database's folder, as DATABASE/FILE. Without a slash at its end,
# rclone asks whether a folder is an object, which keys that are confined to it may not.
list_files() {
  if [ -n "$REMOTE" ]; then
    call_rclone lsf --recursive --max-depth 2 --files-only -- "$folder/" && return
    # 3 says that there is no such folder.
    [ $? = 3 ] || return
    if lacks_bucket; then
      echo "NoSuchBucket" >&2
      return 1
    fi
  elif [ -d "$folder" ]; then
    (cd "$folder" && find . -mindepth 2 -maxdepth 2 -type f) >"$WORK/found" || return
    cut -c 3- "$WORK/found"
  fi
}

# Prints SIZE;DATABASE/FILE for each dump.
list_sizes() {
  if [ -n "$REMOTE" ]; then
    call_rclone lsf --recursive --max-depth 2 --files-only --format sp --include '*.{dump,unverified}' -- "$folder/"
  else
    (cd "$folder" && find . -mindepth 2 -maxdepth 2 -type f \( -name '*.dump' -o -name '*.unverified' \) \
      -exec stat -c '%s;%n' {} +) | sed 's,;\./,;,'
  fi
}

print_file() {
  if [ -n "$REMOTE" ]; then
    call_rclone cat -- "$1"
  else
    cat "$1"
  fi
}

# Prints the records in the folder of the database $1, which may be a pattern.
print_records() {
  pattern="$1/????????T??????Z.json"
  if [ -n "$REMOTE" ]; then
    call_rclone cat --max-depth 2 --include "/$pattern" -- "$folder/"
  else
    (cd "$folder" && find . -maxdepth 2 -type f -path "./$pattern" -exec cat {} +)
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

# Copies the files in its input, by their paths below $folder, to the same paths below the directory $1.
# rclone takes long to start, so it is called once for all of them.
copy_out() {
  if [ -n "$REMOTE" ]; then
    call_rclone copy --no-traverse --files-from-raw - -- "$folder/" "$1"
    return
  fi
  while read -r path; do
    mkdir -p "$1/${path%/*}" && cp "$folder/$path" "$1/$path" || return
  done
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

# Prints what a folder holds, if it exists.
list_folder() {
  if [ -n "$REMOTE" ]; then
    call_rclone lsf -- "$1/" || [ $? = 3 ]
  elif [ -d "$1" ]; then
    ls "$1"
  fi
}

# An object store cannot, and has no need to: an object appears only once it is whole.
can_rename() {
  if [ -n "$REMOTE" ] && call_rclone backend features -- "$folder/" | grep -q '"Move": false'; then
    return 1
  fi
}

# put_whole FILE PATH
put_whole() {
  partial=${2%.*}.$POD_NAME.partial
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

# Ends the script with the code for what is in $errors. $1 is the code for a lack of space, and $2
# the one for any other cause.
fail_by_errors() {
  tail -n 10 "$errors" >&2
  if errors_say 'no space left|disk (space|full)|quota|insufficient ?storage|storage ?full'; then
    fail "$1" "there is no space for the backup"
  elif errors_say 'NoSuchBucket|bucket does not exist|ContainerNotFound'; then
    fail "$no_bucket" "the bucket does not exist"
  elif errors_say '(code|error):? 40[13]|access ?denied|forbidden|unauthori[sz]ed|unable to authenticate'; then
    fail "$storage_refuses_login" "the storage refuses the login"
  elif errors_say "didn't find section in config"; then
    fail "$storage_is_not_defined" "the Secret does not define the remote"
  fi
  fail "${2:-$storage_failed}" "cannot use the storage"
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
