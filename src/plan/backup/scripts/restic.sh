# shellcheck shell=sh
# What save-files.sh and restore-files.sh share. restic's image has no bash.
#
# All of an app's volumes share one repository, at NAMESPACE/APP/files. A snapshot has its volume's
# name as its host, and its dump as its tag. The scripts get each volume's name and path as arguments.
set -eu
umask 007
export LC_ALL=C

# The earlier steps ran as another user, so this one has a folder of its own.
# shellcheck disable=SC2034
shared=$WORK
WORK=$(mktemp -d)

scripts=$(dirname "$0")
# shellcheck source=src/plan/backup/scripts/exit-codes.sh
. "$scripts/exit-codes.sh"
# shellcheck source=src/plan/backup/scripts/place.sh
. "$scripts/place.sh"

# Where a restore gathers a volume's files, within that volume.
# shellcheck disable=SC2034
staging=.app-reconciler-restore

export RESTIC_REPOSITORY="$folder/files" RESTIC_CACHE_DIR="$WORK/cache" HOME="$WORK" TMPDIR="$WORK"
# restic's memory grows with the number of processors that it sees.
export GOMAXPROCS=2
if [ -n "$REMOTE" ]; then
  PATH=$TOOLS:$PATH
  RESTIC_REPOSITORY=rclone:$folder/files/
  export RCLONE_CONFIG=/dev/null RCLONE_S3_NO_CHECK_BUCKET="${RCLONE_S3_NO_CHECK_BUCKET:-true}"
fi

# There is no password for anyone to keep, so this encrypts nothing.
call_restic() {
  restic --insecure-no-password "$@" </dev/null 2>"$errors"
}

# $1 is the exit code for a lack of space.
fail_as_restic_did() {
  fail_by_errors "$1" "$restic_failed"
}

has_repository() {
  grep -qFx files/config "$WORK/files"
}

list_snapshots() {
  call_restic snapshots --no-lock --compact >"$WORK/snapshots"
}
