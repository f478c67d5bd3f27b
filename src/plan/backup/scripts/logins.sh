#!/usr/bin/env bash
# Tells the reconciler which other logins may have been the app's. Those are superusers, or have the
# comment that primary.sh gives to one that it has lowered. The names travel as hex.

# shellcheck source=src/plan/backup/scripts/client.sh
source "$(dirname "$0")/client.sh"

wait_for_database
sql >"$RESULT" <<'SQL'
SELECT rolsuper AS sees_passwords FROM pg_roles WHERE rolname = current_user \gset
\if :sees_passwords
  \set may_be_ours 'oid IN (SELECT oid FROM pg_authid WHERE rolpassword IS NOT NULL AND rolsuper)'
\else
  \set may_be_ours false
\endif
SELECT concat_ws(' ', 'logins', string_agg(encode(convert_to(rolname, 'UTF8'), 'hex'), ' '))
FROM (
  SELECT rolname FROM pg_roles
  WHERE rolcanlogin AND rolname <> current_user
    AND (:may_be_ours OR shobj_description(oid, 'pg_authid') LIKE 'app-reconciler: not a superuser%')
  ORDER BY rolname LIMIT 30) AS others
SQL
