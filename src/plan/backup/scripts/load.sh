# shellcheck shell=bash disable=SC2154
# Loads $dump into the database that the variables lead to. A restore and a verification both do
# just this, so what passes the one passes the other.
#
# pg_restore only prints SQL here, and one psql session runs it together with load*.sql. So the rows,
# their owners and the grants arrive in one transaction, and no role ever sees a half of that.

record=$WORK/record
# What has not come back, as lines of the Job's report.
# shellcheck disable=SC2034
remarks=$WORK/remarks

# The kinds of entry in a dump's contents that do not come with the rows.
of_the_database='DATABASE |(ACL|COMMENT|SECURITY LABEL) - DATABASE '
large_objects='BLOBS '
policies='(COMMENT [^ ]* )?POLICY '
grants='(DEFAULT )?ACL '
refreshes='MATERIALIZED VIEW DATA '
# These may need a superuser, and the rows are of use without them.
extras='(COMMENT - )?(PUBLICATION|EVENT TRIGGER) |COMMENT - SCHEMA '
# Only its owner may set an extension's comment, which it has anyway.
needless='COMMENT - EXTENSION '

entries() {
  grep -aE "^[0-9]+; [0-9]+ [0-9]+ ($1)" || [[ $? == 1 ]]
}

entries_but() {
  grep -avE "^[0-9]+; [0-9]+ [0-9]+ ($1)" || [[ $? == 1 ]]
}

# Prints the SQL of the entries in its input. The arguments are for pg_restore.
sql_of() {
  cat >"$WORK/entries" || return
  pg_restore --file=- --no-tablespaces --use-list="$WORK/entries" "$@" "$dump"
}

# Such as an extension's, which is there already.
without_present_schemas() {
  awk 'NR == FNR { exists[$0]; next }
    { entry = $0; sub(/^[0-9; ]+/, "", entry); sub(/ [^ ]*$/, "", entry) }
    !(entry in exists)' "$WORK/schemas" -
}

# pg_restore cannot print owners by themselves, and a function's body may look like any statement.
sql_of_owners() {
  sql_of --schema-only --no-owner <"$WORK/main" >"$WORK/without-owners.sql" || return
  sql_of --schema-only <"$WORK/main" >"$WORK/with-owners.sql" || return
  diff --text --unchanged-line-format= --old-line-format= --new-line-format=%L \
    "$WORK/without-owners.sql" "$WORK/with-owners.sql" || [[ $? == 1 ]]
}

# A database may have millions of large objects. Each entry ends in its owner.
not_the_logins() {
  local login
  login=$(
    sql <<'SQL'
\set record `cat "$WORK/record"`
SELECT :'record'::jsonb ->> 'login'
SQL
  ) || return
  LOGIN=${login:-$PGUSER} awk 'substr($0, length($0) - length(ENVIRON["LOGIN"])) != " " ENVIRON["LOGIN"]'
}

# Sorts the dump's contents, and writes the statements that load.sql has to adapt to this server.
take_apart() {
  local contents=$WORK/contents
  if [[ ! -e $record ]]; then
    echo '{}' >"$record"
  fi
  sql <<<"SELECT 'SCHEMA - ' || nspname FROM pg_namespace" >"$WORK/schemas" || return
  pg_restore --create --list "$dump" >"$contents" || return
  entries_but "$of_the_database|$large_objects|$policies|$grants|$refreshes|$extras|$needless" \
    <"$contents" >"$WORK/main" || return
  entries "$of_the_database" <"$contents" | sql_of --create >"$WORK/database.sql" || return
  entries "$grants" <"$contents" | entries_but "$of_the_database" | sql_of >"$WORK/grants.sql" || return
  entries "$policies" <"$contents" | sql_of >"$WORK/policies.sql" || return
  entries "$extras" <"$contents" | sql_of >"$WORK/extras.sql" || return
  entries "$refreshes" <"$contents" | sql_of --no-owner >"$WORK/refreshes.sql" || return
  entries 'EXTENSION ' <"$contents" | sql_of >"$WORK/extensions.sql" || return
  sql_of_owners >"$WORK/owners.sql" || return
  entries 'BLOB ' <"$contents" | not_the_logins | sql_of >>"$WORK/owners.sql"
}

# pg_restore begins by emptying the search path. This passes the rest on unread, rows and all.
keeping_the_search_path() {
  sed --unbuffered "/^SELECT pg_catalog.set_config('search_path', '', false);\$/Q" && cat
}

# A step that fails ends it before the COMMIT.
print_transaction() {
  local run=sql_of
  if [[ $has_search_path == true ]]; then
    run=sql_with_search_path_of
  fi
  cat "$scripts"/load{,-database,-roles}.sql || return
  cat <<'SQL' || return
\set record `cat record`
\set facts `cat "$FACTS"`
SELECT pg_catalog.set_config('search_path', :'own_path', false);
SELECT pg_temp.read_record(:'record', :'facts', :is_scratch);
SQL
  grep -a -m 1 '^SET client_encoding' "$WORK/database.sql" || return
  cat <<'SQL' || return
\set database `cat database.sql`
SELECT pg_temp.read_database(:'database');
SELECT pg_temp.make_roles();
\set statements `cat extensions.sql`
SELECT pg_temp.drop_misplaced_extensions(:'statements');
SELECT pg_temp.try(statement) FROM pg_temp.settings_for_the_session() AS statement;
SELECT pg_temp.path_of_the_source(pg_catalog.current_setting('search_path')) AS path \gset
SELECT pg_catalog.set_config('search_path', 'pg_catalog, ' OPERATOR(pg_catalog.||) :'path', false);
SQL
  without_present_schemas <"$WORK/main" | "$run" --no-owner || return
  # pg_restore gives these a transaction of their own.
  entries "$large_objects" <"$WORK/contents" | "$run" | grep -avxE 'BEGIN;|COMMIT;' || return
  cat <<'SQL'
\set statements `cat policies.sql`
SELECT pg_temp.make_policies(:'statements');
\set statements `cat owners.sql grants.sql`
SELECT pg_temp.adapt_and_try(:'statements');
-- A setting may name something of the dump's own, which is there now.
SELECT pg_temp.try(statement) FROM pg_temp.settings_for_the_session() AS statement
WHERE statement NOT LIKE 'SET search_path %';
\set statements `cat refreshes.sql`
SELECT pg_temp.refresh_views(:'statements');
SELECT pg_temp.close_orphans();
SELECT pg_temp.restore_database(:'path');
\set statements `cat extras.sql`
SELECT pg_temp.adapt_and_try(:'statements');
SELECT pg_temp.gather_statistics() WHERE NOT :is_scratch;
SELECT pg_temp.remarks() \g remarks
SELECT pg_temp.locks_taken() \g locks
COMMIT;
SQL
}

sql_with_search_path_of() {
  sql_of "$@" | keeping_the_search_path
}

run_transaction() {
  print_transaction | (
    cd "$WORK" &&
      FACTS=$scripts/facts.json PGCLIENTENCODING=UTF8 \
        psql -XAtqw -v ON_ERROR_STOP=1 -v VERBOSITY=verbose -v is_scratch="${is_scratch:-false}" >/dev/null
  )
}

failed_with() {
  errors_say "(ERROR|FATAL|PANIC):  ($1):"
}

lacked_a_name() {
  failed_with '42883|42P01|42704' && ! errors_say 'role .* does not exist'
}

# The search path is empty at first, so that each name in the dump can mean only what it did. A
# function's body is not written for that, so the second try has the path that the app had.
load_dump() {
  local has_search_path=false
  attempt take_apart || return
  if attempt run_transaction; then
    return 0
  fi
  lacked_a_name || return
  say "trying again with the database's search path"
  has_search_path=true
  attempt run_transaction
}

# Prints the exit code for the errors of load_dump. $1 is the one for a full disk.
cause_of_failure() {
  if failed_with 53100 || errors_say 'No space left on device'; then
    echo "$1"
  elif errors_say 'max_locks_per_transaction'; then
    echo "$too_few_locks"
  elif failed_with 42501 || errors_say 'role .* does not exist'; then
    echo "$needs_superuser"
  elif lacked_a_name; then
    echo "$lacks_name"
  elif failed_with '23...'; then
    echo "$breaks_constraint"
  elif failed_with 58P01 || errors_say 'extension .* is not available'; then
    echo "$image_lacks_something"
  else
    echo "$does_not_restore"
  fi
}
