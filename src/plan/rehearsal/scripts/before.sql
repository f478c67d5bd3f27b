-- Makes the copy ready for the command. It writes what the copy has to the file `before`, and the
-- server's options to the file `settings`.

-- These have the passwords of real servers.
SELECT format('DROP USER MAPPING FOR %s SERVER %I',
  CASE umuser WHEN 0 THEN 'PUBLIC' ELSE quote_ident(usename) END, srvname)
FROM pg_user_mappings \gexec

-- Without statistics, a migration would get other plans than on the real server.
ANALYZE;

WITH counted AS MATERIALIZED (
  SELECT relations.*, names, CASE WHEN is_table THEN pg_temp.counts(id, names) END AS counts
  FROM relations,
    LATERAL (SELECT ARRAY(SELECT columns.name FROM columns WHERE relation = id AND may_lack_values) AS names OFFSET 0) AS optional)
SELECT jsonb_build_object(
  'relations', (SELECT jsonb_agg(to_jsonb(counted) - 'names' - 'counts' || jsonb_build_object('rows', counts[1])) FROM counted),
  'columns', (
    SELECT jsonb_agg(to_jsonb(columns) || jsonb_build_object(
      'filled', counts[1 + coalesce(array_position(names, columns.name), 0)],
      'sample', CASE WHEN counts[1] > 0 THEN pg_temp.sample(id, columns.name) END))
    FROM columns JOIN counted ON relation = id))
\g :before

SELECT format('%s = %L', name, setting) FROM pg_settings WHERE source = 'command line' \g :settings

-- The notes on locks are kept where the command does not look.
CREATE DATABASE :"admin" TEMPLATE template0;
\connect :admin
CREATE UNLOGGED TABLE public.locks (
  relation bigint, stops_reads bool, holder text, since timestamptz, until timestamptz,
  PRIMARY KEY (relation, stops_reads, holder));
