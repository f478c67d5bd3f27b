# shellcheck shell=bash disable=SC2154
# A server that lives for one verification. It is made like the one that a recovery would find: with
# the database's locale, the spec's parameters and extensions, and a login of the same rights.

scratch=$WORK/scratch
# A name that no login may have.
admin=app_reconciler_scratch

# Runs a command with variables that lead to the copy.
on_scratch() {
  # shellcheck disable=SC2034
  local is_scratch=true
  local -x PGHOST=$WORK PGPORT=5432 PGSSLMODE=disable PGSSLROOTCERT='' PGSSLNEGOTIATION=postgres
  local -x PGHOSTADDR='' PGOPTIONS='' PGCHANNELBINDING=disable PGREQUIREAUTH='' PGTARGETSESSIONATTRS=any
  "$@"
}

# as_admin DATABASE [ARGUMENTS OF PSQL...]
as_admin() {
  local login=$PGUSER copy=$PGDATABASE
  PGUSER=$admin PGDATABASE=$1 PGCLIENTENCODING=UTF8 \
    on_scratch sql -v login="$login" -v copy="$copy" "${@:2}" >/dev/null
}

# initdb needs a name for the user that it runs as, and a cluster may assign any user.
make_scratch_data() (
  if ! id -un >/dev/null 2>&1; then
    echo "postgres:x:$EUID:$(id -g)::/nonexistent:/bin/false" >"$WORK/passwd"
    export LD_PRELOAD=libnss_wrapper.so NSS_WRAPPER_PASSWD=$WORK/passwd NSS_WRAPPER_GROUP=/etc/group
  fi
  initdb -D "$scratch" -U "$admin" --auth=trust --no-locale --no-sync --encoding=UTF8 >/dev/null &&
    cat "$scripts/parameters.conf" >>"$scratch/postgresql.conf"
)

# It keeps nothing, so it writes as little as it can. It has locks for any dump, and `verify` says if
# the real server has too few.
start_scratch_server() {
  local locks libraries
  locks=$(sql <<<'SELECT greatest(2048, count(*) / 20) FROM pg_depend') || return
  # Only a superuser sees this setting. For other logins, the spec's value has to do.
  libraries=$(sql <<<"SELECT setting FROM pg_settings WHERE name = 'shared_preload_libraries'
    AND $is_our_server") || return
  postgres -D "$scratch" -c listen_addresses= -c port=5432 -c "unix_socket_directories=$WORK" \
    -c fsync=off -c wal_level=minimal -c max_wal_senders=0 -c max_wal_size=128MB \
    -c autovacuum=off -c shared_buffers=32MB -c max_parallel_maintenance_workers=0 \
    -c max_connections=20 -c "max_locks_per_transaction=$locks" -c lc_messages=C -c log_line_prefix= \
    -c "shared_preload_libraries=${libraries:-$LIBRARIES}" 2>"$WORK/scratch.log" &
  server=$!
  trap stop_scratch_server EXIT
  until PGUSER=$admin PGDATABASE=template1 on_scratch pg_isready -q; do
    if ! kill -0 "$server" 2>/dev/null; then
      cat "$WORK/scratch.log" >&2
      return 1
    fi
    sleep 0.1
  done
}

stop_scratch_server() {
  if kill -QUIT "${server:-}" 2>/dev/null; then
    wait "$server" || true
  fi
  server=
  rm -rf "$scratch"
}

not_the_copy() {
  if [[ $PGDATABASE == template1 ]]; then
    echo postgres
  else
    echo template1
  fi
}

make_empty_copy() {
  local money
  money=$(sql <<<'SHOW lc_monetary') || return
  as_admin "$(not_the_copy)" -v money="$money" <<'SQL' || return
\set record `cat "$WORK/record"`
-- The copy may have the name of one that initdb has made, and that an extension's worker is in.
SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = :'copy';
SELECT format('ALTER DATABASE %I IS_TEMPLATE false', datname), format('DROP DATABASE %I', datname)
FROM pg_database WHERE datname = :'copy' \gexec
SELECT format('CREATE ROLE %I LOGIN %s', name, CASE WHEN :'record'::jsonb -> 'superusers' ? name THEN 'SUPERUSER' END)
FROM (SELECT :'login' UNION SELECT 'postgres') AS roles (name) \gexec
SELECT concat_ws(' ',
  format('CREATE DATABASE %I OWNER %I TEMPLATE template0 ENCODING %L LC_COLLATE %L LC_CTYPE %L',
    :'copy', :'login', record ->> 'encoding', locale ->> 'collate', locale ->> 'ctype'),
  'LOCALE_PROVIDER ' || (locale ->> 'provider'),
  (locale ->> 'provider') || '_LOCALE ' || quote_literal(locale ->> 'name'),
  'ICU_RULES ' || quote_literal(locale ->> 'rules'))
FROM (SELECT :'record'::jsonb, :'record'::jsonb -> 'locale') AS given (record, locale) \gexec
ALTER DATABASE :"copy" SET lc_monetary = :'money';
SQL
  as_admin "$PGDATABASE" -v facts="$(<"$scripts/facts.json")" <<'SQL'
SELECT 'SET search_path = public', format('CREATE EXTENSION IF NOT EXISTS %I CASCADE', name)
FROM jsonb_array_elements_text(:'facts'::jsonb -> 'extensions') AS name \gexec
SQL
}

is_a_plain_login() {
  [[ $(sql <<<'SHOW is_superuser') == off ]]
}

# Whether load.sql had to leave out something that a superuser would have brought back.
lacked_rights() {
  grep -qE '^(bypass|closed|event-trigger|publication|setting) ' "$remarks" && is_a_plain_login
}

# Warns if the real server has fewer locks than the copy took, with a setting that would do.
compare_locks() {
  sql -v taken="$(<"$WORK/locks")" <<'SQL'
SELECT 'locks ' || ceil(1.1 * :'taken'::int / sessions)
FROM (SELECT current_setting('max_connections')::int + current_setting('max_prepared_transactions')::int)
  AS server (sessions)
WHERE :'taken'::int > sessions * current_setting('max_locks_per_transaction')::int
SQL
}

# Sets `cause` to an exit code unless the dump restores, and adds to $warnings.
verify() {
  if ! attempt make_scratch_data || ! attempt start_scratch_server || ! attempt make_empty_copy; then
    cause=$image_lacks_something
    if ran_out_of_scratch_space; then
      cause=$no_scratch_space
    fi
    return
  fi
  if ! on_scratch load_dump; then
    cause=$(cause_of_failure "$no_scratch_space")
  fi
  # A name may be missing because the login could not move an extension.
  if [[ $cause == "$needs_superuser" || $cause == "$lacks_name" ]] && is_a_plain_login; then
    say "trying again as a superuser"
    as_admin "$PGDATABASE" <<<'ALTER ROLE :"login" SUPERUSER'
    cause=
    if on_scratch load_dump; then
      echo superuser >>"$warnings"
    else
      cause=$(cause_of_failure "$no_scratch_space")
    fi
  elif [[ -z $cause ]] && lacked_rights; then
    echo superuser >>"$warnings"
  fi
  if [[ -z $cause ]]; then
    compare_locks >>"$warnings"
  fi
}
