# shellcheck shell=bash disable=SC2154
# The primary. It makes its data directory once, never deletes it, and keeps the login as the spec
# has it. docs/replication.md explains the epochs.

# The kubelet brings a mounted Secret up to date within this many seconds.
longest_mount_lag=120

# The reconciler's lists beside the scripts. guard.rs explains the first.
used_databases=$scripts/used-databases
closed_logins=$scripts/closed-logins

# Prints its input as hexadecimal digits.
hex() {
  od -An -v -tx1 | tr -d ' \n'
}

# Values travel as hex, so that no character in them is ever read as SQL or by psql.
literal() {
  local digits
  digits=$(printf %s "$1" | hex)
  echo "convert_from('\\x$digits', 'UTF8')"
}

# admin_sql [DATABASE]
# Logs no statement, and is proof against what ALTER SYSTEM or the database's owner may have set.
admin_sql() {
  local settings=(
    -c search_path=pg_catalog
    -c log_statement=none
    -c log_min_error_statement=panic
    -c log_min_duration_statement=-1
    -c password_encryption=scram-sha-256
    -c standard_conforming_strings=on
    -c default_transaction_read_only=off
    -c statement_timeout=0
    -c synchronous_commit=local
  )
  # psql would read a name after -d as a connection string.
  PGDATABASE=${1:-template1} PGCLIENTENCODING=SQL_ASCII PGOPTIONS="${settings[*]}" \
    psql -XAtq -v ON_ERROR_STOP=1 -v VERBOSITY=terse -h "$SOCKET_DIR" -U postgres
}

looks_like_a_hash() {
  [[ $1 =~ ^md5[0-9a-f]{32}$ || $1 =~ ^SCRAM-SHA-256\$.*:.*\$.*:.*$ ]]
}

# ensure_role NAME PASSWORD [RIGHTS]
ensure_role() {
  local name=$1 password=$2 rights=${3:-}
  local soft_hyphen=$'\xc2\xad'
  # PostgreSQL would store it as a ready-made hash. The prefix prevents that, and SCRAM ignores it.
  if looks_like_a_hash "$password"; then
    password=$soft_hyphen$password
  fi
  admin_sql <<SQL
SELECT format('CREATE ROLE %I $rights', $(literal "$name"))
WHERE $(literal "$name") NOT IN (SELECT rolname FROM pg_roles) \gexec
SELECT format('ALTER ROLE %I LOGIN PASSWORD %L', $(literal "$name"), $(literal "$password")) \gexec
SQL
}

# ensure_database NAME OWNER
ensure_database() {
  local name=$1 owner=$2
  admin_sql <<SQL
SELECT format('CREATE DATABASE %I OWNER %I TEMPLATE template0',
  $(literal "$name"), $(literal "$owner"))
WHERE $(literal "$name") NOT IN (SELECT datname FROM pg_database) \gexec
SQL
}

# Whether the app has used the database $1, and this server does not have it.
is_lost() {
  local tag
  tag=$(printf %s "$1" | sha256sum | cut -c 1-16)
  grep -qsx "$tag" "$used_databases" &&
    [[ $(admin_sql <<<"SELECT $(literal "$1") IN (SELECT datname FROM pg_database)") == f ]]
}

# The reconciler reads these last words.
refuse_to_start_empty() {
  stop_child
  die "the data on the volume $(head -n 1 "$used_databases") is gone," \
    "and no empty database takes its place until the app is stopped"
}

# Takes the password from each earlier login that no pod uses any more, and ends its sessions.
close_logins_if_changed() {
  local tags=
  read -r tags 2>/dev/null <"$closed_logins" || return 0
  if [[ "$tags $applied_user" == "${applied_closing:-}" ]]; then
    return 0
  fi
  if admin_sql >/dev/null <<SQL; then
SELECT format('ALTER ROLE %I PASSWORD NULL', rolname),
  format('SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE usesysid = %s AND client_addr IS NOT NULL', oid)
FROM pg_authid
WHERE rolpassword IS NOT NULL AND rolname <> $(literal "$applied_user")
  AND left(encode(sha256(convert_to(rolname, 'UTF8')), 'hex'), 16)
    = ANY (string_to_array($(literal "$tags"), ' ')) \gexec
SQL
    applied_closing="$tags $applied_user"
  fi
}

# The comment tells a role that the spec has lowered from one that a person has.
lowered="'app-reconciler: not a superuser, because the spec says so'"

# lower_role USER DATABASE
# An earlier login may have the very password that the app still has, so it loses that.
lower_role() {
  admin_sql <<SQL
BEGIN;
SELECT format('ALTER ROLE %I NOSUPERUSER', $(literal "$1")),
  format('COMMENT ON ROLE %I IS %L', $(literal "$1"), $lowered) \gexec
SELECT format('ALTER ROLE %I PASSWORD NULL', rolname) FROM pg_roles
WHERE rolsuper AND (rolname = 'postgres'
  OR oid IN (SELECT datdba FROM pg_database WHERE datname = $(literal "$2"))) \gexec
COMMIT;
SQL
}

raise_role_if_lowered() {
  admin_sql <<SQL
SELECT format('ALTER ROLE %I SUPERUSER', rolname), format('COMMENT ON ROLE %I IS NULL', rolname)
FROM pg_roles
WHERE rolname = $(literal "$1") AND shobj_description(oid, 'pg_authid') = $lowered \gexec
SQL
}

# hand_over DATABASE USER
# A new login gets the database, with what the earlier ones made in it. REASSIGN OWNED would refuse
# for postgres, and take other databases too. What is part of something else follows that.
hand_over() {
  admin_sql "$1" <<SQL
BEGIN;
WITH
  login AS (SELECT oid, rolname FROM pg_roles WHERE rolname = $(literal "$2")),
  this AS (SELECT oid, datdba FROM pg_database WHERE datname = current_database()),
  earlier AS (SELECT oid FROM pg_roles WHERE rolsuper UNION SELECT datdba FROM this),
  objects (catalog, id, owner) AS (
    SELECT tableoid, oid, nspowner FROM pg_namespace
    UNION ALL SELECT tableoid, oid, relowner FROM pg_class WHERE relkind IN ('r','p','v','m','S','f')
    UNION ALL SELECT tableoid, oid, proowner FROM pg_proc
    UNION ALL SELECT tableoid, oid, typowner FROM pg_type
    UNION ALL SELECT tableoid, oid, collowner FROM pg_collation
    UNION ALL SELECT tableoid, oid, cfgowner FROM pg_ts_config
    UNION ALL SELECT tableoid, oid, dictowner FROM pg_ts_dict
    UNION ALL SELECT tableoid, oid, stxowner FROM pg_statistic_ext
    UNION ALL SELECT 'pg_largeobject'::regclass::oid, oid, lomowner FROM pg_largeobject_metadata
  ),
  own (catalog, id) AS (
    SELECT catalog, id FROM objects
    WHERE id >= 16384 AND owner IN (SELECT oid FROM earlier) AND NOT EXISTS (
      SELECT FROM pg_depend WHERE classid = catalog AND objid = id AND objsubid = 0
        AND (deptype IN ('e', 'i') OR deptype = 'a' AND id IN (SELECT seqrelid FROM pg_sequence)))
    UNION ALL SELECT 'pg_database'::regclass::oid, oid FROM this
  )
SELECT format('ALTER %s %s OWNER TO %I', replace(type, 'statistics object', 'statistics'),
  identity, rolname)
FROM own, pg_identify_object(catalog, id, 0), login, this
WHERE this.datdba <> login.oid AND coalesce(schema, name, '') NOT LIKE 'pg\_%temp%' \gexec
COMMIT;
SQL
}

# create_extension DATABASE NAME
create_extension() {
  admin_sql "$1" <<SQL
SELECT 'SET search_path = public',
  format('CREATE EXTENSION IF NOT EXISTS %I CASCADE', $(literal "$2")) \gexec
SQL
}

# Whether the image's libraries sort text otherwise than those that built the indexes of the database $1.
has_other_collations() {
  [[ $(admin_sql "$1" 2>/dev/null <<'SQL'
WITH used AS MATERIALIZED (
  SELECT * FROM pg_collation
  WHERE oid IN (SELECT unnest(indcollation::oid[]) FROM pg_index WHERE indexrelid >= 16384))
SELECT EXISTS (SELECT FROM used WHERE collversion <> pg_collation_actual_version(oid)) AS named,
  EXISTS (SELECT FROM used WHERE collprovider = 'd')
    AND current_setting('server_version_num')::int >= 150000 AS by_default \gset
\if :named
  SELECT true;
\elif :by_default
  SELECT datcollversion <> pg_database_collation_actual_version(oid)
  FROM pg_database WHERE datname = current_database();
\endif
SQL
  ) == t ]]
}

# The server stays up, and the readiness probe fails with this text.
report() {
  say "$@"
  echo "$*" >>"$SOCKET_DIR/still-waiting"
}

# furnish DATABASE USER
furnish() {
  local database=$1 user=$2 extension
  rm -f "$SOCKET_DIR/still-waiting"
  if [[ $owner_only == true ]] && ! hand_over "$database" "$user"; then
    report "cannot hand the database over to the login"
  fi
  for extension in "${extensions[@]}"; do
    if ! create_extension "$database" "$extension"; then
      report "cannot create the extension $extension"
    fi
  done
  # A pod of the first revision, which lacks that mount, gets no traffic while it is not ready.
  if [[ -n ${REPLICATION_DIR:-} ]] && has_other_collations "$database"; then
    report "the collation version has changed under the indexes"
  fi
  if [[ -e $SOCKET_DIR/still-waiting ]]; then
    mv "$SOCKET_DIR/still-waiting" "$SOCKET_DIR/waiting"
  else
    rm -f "$SOCKET_DIR/waiting"
  fi
  furnished=("$database" "$user")
  furnished_at=$SECONDS
}

# The cause may pass, as a time-out on a loaded node does. The pause grows, so that one which stays
# does not fill the log.
furnish_again_if_failed() {
  if [[ -e $SOCKET_DIR/waiting ]] && ((SECONDS - furnished_at >= ${furnish_pause:=4})); then
    furnish "${furnished[@]}"
    furnish_pause=$((furnish_pause < 120 ? furnish_pause * 2 : furnish_pause))
  fi
}

# apply_login USER PASSWORD DATABASE
apply_login() {
  local user=$1 password=$2 database=$3
  # Callers test the result, which turns `set -e` off in here.
  if [[ $owner_only == true ]]; then
    ensure_role "$user" "$password" || return
    lower_role "$user" "$database" || return
  else
    ensure_role "$user" "$password" SUPERUSER || return
    raise_role_if_lowered "$user" || return
  fi
  ensure_database "$database" "$user" || return
  furnish "$database" "$user"
}

# Reads the user, the password and the database from the connection Secret into `mounted_login`.
read_mounted_login() {
  local key value
  # The kubelet swaps all files by one link. Following it once gives three values of one version.
  if [[ ! $LOGIN_DIR/PGUSER -ef ${user_file:-} ]]; then
    user_file=$(readlink -f "$LOGIN_DIR/PGUSER")
  fi
  mounted_login=()
  for key in PGUSER PGPASSWORD PGDATABASE; do
    value=
    # This keeps trailing newlines. It reports a failure at the end of every file.
    IFS= read -rd '' value 2>/dev/null <"${user_file%/*}/$key" || true
    if [[ -z $value ]]; then
      return 1
    fi
    mounted_login+=("$value")
  done
}

# Prints the size of a WAL file in MB. A few of the usual 16 would fill a small volume.
new_wal_segment_size() {
  if (($(volume_megabytes) < 400)); then
    echo 4
  else
    echo 16
  fi
}

# Runs initdb, which needs a name for the user that it runs as. A cluster may assign any user.
initdb_as_any_user() {
  if id -un >/dev/null 2>&1; then
    initdb "$@"
    return
  fi
  echo "postgres:x:$EUID:$(id -g)::/nonexistent:/bin/false" >"$SOCKET_DIR/passwd"
  LD_PRELOAD=libnss_wrapper.so NSS_WRAPPER_PASSWD=$SOCKET_DIR/passwd NSS_WRAPPER_GROUP=/etc/group \
    initdb "$@"
}

create_data_directory() {
  local new=$volume/incomplete options
  say "creating a new database"
  read -ra options <<<"${POSTGRES_INITDB_ARGS:-}"
  # The official image has a shell read these, so users write quotes in them.
  options=("${options[@]//[\"\']/}")
  initdb_as_any_user -D "$new" --encoding=UTF8 --data-checksums \
    --wal-segsize="$(new_wal_segment_size)" "${options[@]}" -U postgres --auth=trust >/dev/null
  printf '%s\n' \
    "local all all trust" \
    "host all all all scram-sha-256" \
    "host replication app_reconciler_stream all scram-sha-256" \
    >"$new/pg_hba.conf"
  mv -T "$new" "$PGDATA"
  sync "$volume"
}

# Prints SQL for the WAL position where this start's epoch begins. Ask before the server starts.
epoch_start_query() {
  if [[ $(LC_ALL=C pg_controldata) == *'shut down'$'\n'* ]]; then
    # After a clean shutdown, the server goes on from the end of its WAL.
    echo 'SELECT pg_current_wal_flush_lsn()'
  else
    # Recovery ends with a checkpoint, and what follows its redo position is new.
    echo 'SELECT (pg_control_checkpoint()).redo_lsn'
  fi
}

wait_until_started() {
  until pg_isready -q -h "$SOCKET_DIR" -U postgres -d template1; do
    if ! is_running; then
      # The server's own last words say why.
      exit 1
    fi
    pause 0.2
  done
}

apply_replication_password() {
  # A standby that gets in as the first role goes on to the second, so that one has to be ready.
  ensure_role app_reconciler_stream "$replication_password$epoch" REPLICATION || return
  ensure_role app_reconciler_watch "$replication_password" || return
  applied_replication_password=$replication_password
}

# A new one also rolls this pod, but only after the standbys, which need it in order to stay ready.
apply_replication_password_if_changed() {
  read_replication_password
  if [[ $replication_password == "$applied_replication_password" ]]; then
    return 0
  fi
  if apply_replication_password; then
    say "applied the new replication password"
  fi
}

# Each start opens an epoch: a random name, and the WAL position $1 where it begins. From the list
# of the last 1000, a standby can tell whether this server's past includes its own (standby.sh).
open_epoch() {
  local start=$1
  epoch=$(head -c 8 /dev/urandom | hex)
  read_replication_password
  apply_replication_password
  admin_sql <<SQL
GRANT EXECUTE ON FUNCTION pg_ls_waldir() TO app_reconciler_watch;
WITH
  stored (list) AS (SELECT shobj_description('app_reconciler_watch'::regrole, 'pg_authid')),
  extended (epochs) AS (SELECT string_to_array(list, ' ') || '$epoch@$start'::text FROM stored),
  newest (epochs) AS (SELECT epochs[greatest(1, cardinality(epochs) - 999):] FROM extended)
SELECT format('COMMENT ON ROLE app_reconciler_watch IS %L', array_to_string(epochs, ' '))
FROM newest \gexec
SQL
}

# Behind the socket, so that nobody connects with an old password or to an old epoch.
set_up() {
  local query epoch_start
  local login=("$POSTGRES_USER" "$POSTGRES_PASSWORD" "$POSTGRES_DB")
  query=$(epoch_start_query)
  start_server -c listen_addresses=
  wait_until_started
  epoch_start=$(local_sql -c "$query")
  open_epoch "$epoch_start"
  if is_lost "$POSTGRES_DB"; then
    refuse_to_start_empty
  fi
  apply_login "${login[@]}"
  applied_login=${login[*]@Q}
  applied_user=$POSTGRES_USER
  close_logins_if_changed
  stop_child
}

# A container that has just started can have a newer login in its environment than in its mount.
# So what is mounted now counts only once the kubelet has had time to replace it.
note_login_at_start() {
  read_mounted_login || true
  login_at_start=${mounted_login[*]@Q}
  mount_is_current_at=$((SECONDS + longest_mount_lag))
}

mount_may_be_outdated() {
  [[ ${mounted_login[*]@Q} == "$login_at_start" ]] && ((SECONDS < mount_is_current_at))
}

# A new password restarts no pod. A new user or database does, but only after the standbys, one of
# which may never get ready.
apply_login_if_changed() {
  if ! read_mounted_login; then
    return 0
  fi
  if [[ ${mounted_login[*]@Q} == "$applied_login" ]]; then
    return 0
  fi
  if mount_may_be_outdated || is_lost "${mounted_login[2]}"; then
    return 0
  fi
  if apply_login "${mounted_login[@]}"; then
    say "applied the new login"
    applied_login=${mounted_login[*]@Q}
    applied_user=${mounted_login[0]}
    # The mount has caught up, so a change back to the first login counts at once.
    login_at_start=
  fi
}

# Makes the database that a restore is to fill, while the app still has another (known_names.rs).
make_next_database_if_changed() {
  local name=
  IFS= read -rd '' name 2>/dev/null <"$LOGIN_DIR/APP_RECONCILER_NEXT_DATABASE" || true
  if [[ -z $name || $name == "${made_next_database:-}" ]]; then
    made_next_database=$name
    return 0
  fi
  if ! is_lost "$name" && ensure_database "$name" "$applied_user"; then
    furnish "$name" "$applied_user"
    say "made the next database"
    made_next_database=$name
  fi
}

note_login_at_start
if [[ ! -e $PGDATA && -e $used_databases ]]; then
  refuse_to_start_empty
elif [[ ! -e $PGDATA ]]; then
  create_data_directory
fi
prepare
# Present if this volume is a copy of a standby's.
rm -f "$PGDATA/standby.signal"
set_up

start_server -c "listen_addresses=$LISTEN_ADDRESS"
while is_running; do
  apply_login_if_changed
  make_next_database_if_changed
  furnish_again_if_failed
  close_logins_if_changed
  apply_replication_password_if_changed
  pause 2
done
# Nothing is said here, so that the server's own last words end the log.
wait "$child"
exit 1
