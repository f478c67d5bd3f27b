# shellcheck shell=sh disable=SC2034
# Why a Job failed. The Job keeps the code when its pod is gone, and failure.rs puts it into words.
cannot_connect=10
dump_failed=11
does_not_restore=12
no_scratch_space=13
storage_is_full=14
storage_refuses_login=15
storage_is_not_defined=16
storage_failed=17
no_backup=18
lacks_extension=19
database_is_full=20
too_few_locks=21
rows_are_hidden=22
claim_is_closed=23
no_bucket=24
other_version=25
needs_superuser=26
lacks_name=27
breaks_constraint=28
image_lacks_something=29
no_backup_at_that_time=30
files_are_closed=31
restic_failed=32
volume_is_full=33
# This one is no failure: a database with no tables needs no rehearsal.
nothing_to_copy=40
# A restore starts over after any other code, such as this one.
interrupted=75

say() {
  echo "app-reconciler: $*" >&2
}

# fail CODE MESSAGE...
fail() {
  code=$1
  shift
  say "$@"
  exit "$code"
}
