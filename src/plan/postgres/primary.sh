# shellcheck shell=bash disable=SC2154
# The primary. It makes its data directory once, never deletes it, and applies the login at every start.

if [[ ! -e $PGDATA ]]; then
  say "creating a new database"
  read -ra options <<<"${POSTGRES_INITDB_ARGS:-}"
  initdb -D "$volume/incomplete" --encoding=UTF8 --data-checksums "${options[@]//[\"\']/}" -U postgres --auth=trust >/dev/null
  printf '%s\n' "local all all trust" "host all all all scram-sha-256" \
    "host replication app_reconciler_stream all scram-sha-256" >"$volume/incomplete/pg_hba.conf"
  mv -T "$volume/incomplete" "$PGDATA"
  sync "$volume"
fi
prepare
# Present if this volume is a copy of a standby's.
rm -f "$PGDATA/standby.signal"

# Each start opens an epoch: a random name, and the WAL position where it begins. From the list of
# epochs a standby can tell whether this server's past includes its own (standby.sh).
epoch=$(od -An -N8 -tx1 /dev/urandom | tr -d ' \n')
begins='(pg_control_checkpoint()).redo_lsn'
[[ $(LC_ALL=C pg_controldata) != *'shut down'$'\n'* ]] || begins='pg_current_wal_flush_lsn()'

# Values travel as hex, so that no character in them is ever read as SQL or by psql.
literal() { echo "convert_from('\\x$(printf %s "$1" | od -An -v -tx1 | tr -d ' \n')', 'UTF8')"; }
password=$POSTGRES_PASSWORD
# PostgreSQL would take these for ready-made hashes. A soft hyphen prevents that, and SCRAM ignores it.
[[ ! $password =~ ^(md5[0-9a-f]{32}|SCRAM-SHA-256\$.*:.*\$.*:.*)$ ]] || password=$'\xc2\xad'$password

start_server -c listen_addresses= -c log_statement=none -c log_min_error_statement=panic \
  -c log_min_duration_statement=-1 -c password_encryption=scram-sha-256 -c default_transaction_read_only=off
PGCLIENTENCODING=SQL_ASCII local_sql <<SQL
SELECT $begins AS begins \gset
SET standard_conforming_strings = on;
SELECT format('CREATE ROLE %I %s', name, rights) FROM (VALUES
  ($(literal "$POSTGRES_USER"), 'SUPERUSER'), ('app_reconciler_stream', 'REPLICATION'), ('app_reconciler_watch', '')
) AS wanted (name, rights) WHERE name NOT IN (SELECT rolname FROM pg_roles) \gexec
SELECT format('ALTER ROLE %I LOGIN PASSWORD %L', name, password) FROM (VALUES
  ($(literal "$POSTGRES_USER"), $(literal "$password")),
  ('app_reconciler_stream', $(literal "$REPLICATION_PASSWORD$epoch")),
  ('app_reconciler_watch', $(literal "$REPLICATION_PASSWORD"))
) AS wanted (name, password) \gexec
GRANT EXECUTE ON FUNCTION pg_ls_waldir() TO app_reconciler_watch;
SELECT format('COMMENT ON ROLE app_reconciler_watch IS %L', array_to_string(epochs[greatest(1, cardinality(epochs) - 999):], ' '))
FROM (SELECT string_to_array(shobj_description('app_reconciler_watch'::regrole, 'pg_authid'), ' ') || ('$epoch@' || :'begins')) AS past (epochs) \gexec
SELECT format('CREATE DATABASE %I OWNER %I TEMPLATE template0', $(literal "$POSTGRES_DB"), $(literal "$POSTGRES_USER"))
WHERE $(literal "$POSTGRES_DB") NOT IN (SELECT datname FROM pg_database) \gexec
SQL
stop_child

exec "${server[@]}" -c "listen_addresses=$LISTEN_ADDRESS"
