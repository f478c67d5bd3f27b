-- Begins a load. load.sh calls the functions here and in the two files beside this one between the
-- parts that pg_restore prints. They adapt what a dump says of its server to the one that it goes into.
BEGIN READ WRITE;
SET client_min_messages = error;
SET statement_timeout = 0;
SET standard_conforming_strings = on;
-- load.sh goes back to the app's own path once the functions are made.
SELECT pg_catalog.current_setting('search_path') AS own_path \gset
SET search_path = pg_catalog;

-- The names of these tables could hide the dump's own, so they are ones that no app would choose.
CREATE TEMP TABLE app_reconciler_source (record jsonb, may_make_roles bool, login text, statements text[]);
CREATE TEMP TABLE app_reconciler_remarks (kind text, name text, place serial);
-- The objects whose owner did not get them back, by their names in SQL.
CREATE TEMP TABLE app_reconciler_orphans (identity text);

-- Patterns for an identifier, and for the beginning of a statement about the dump's database.
CREATE FUNCTION pg_temp.identifier() RETURNS text LANGUAGE sql
  AS $$ SELECT '(?:(?:"[^"]*")+|[^\s".,]+)' $$;
CREATE FUNCTION pg_temp.database_clause() RETURNS text LANGUAGE sql SET search_path = pg_catalog
  AS $$ SELECT '^(ALTER|ALTER ROLE ' || pg_temp.identifier() || ' IN|(?:GRANT|REVOKE) [A-Z, ]+ ON|COMMENT ON)'
    || ' DATABASE ' || pg_temp.identifier() $$;

-- Splits what pg_restore has printed, without its comments and what sets up its session.
CREATE FUNCTION pg_temp.statements(script text) RETURNS SETOF text
LANGUAGE sql SET search_path = pg_catalog AS $$
  SELECT statement
  FROM regexp_replace(script, '("[^"]*"|''[^'']*'')|^(?:--|\\)[^\n]*', '\1', 'gw') AS plain,
    regexp_matches(plain, '(?:[^;"'']|"[^"]*"|''[^'']*'')+', 'g') AS found,
    btrim(found[1], E' \n') AS statement
  WHERE statement !~ '^(SET |RESET |SELECT |$)'
$$;

CREATE FUNCTION pg_temp.remark(kind text, name text) RETURNS void LANGUAGE sql
  AS $$ INSERT INTO pg_temp.app_reconciler_remarks VALUES (kind, name) $$;

-- False if this login or this server cannot do it. Any other error ends the restore.
CREATE FUNCTION pg_temp.try(statement text) RETURNS bool
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
BEGIN
  EXECUTE statement;
  RETURN true;
EXCEPTION WHEN syntax_error_or_access_rule_violation OR data_exception OR feature_not_supported
    OR invalid_grant_operation OR invalid_schema_name OR undefined_file THEN
  RETURN false;
END $$;

CREATE FUNCTION pg_temp.read_record(record text, facts text, is_scratch bool) RETURNS void
LANGUAGE sql SET search_path = pg_catalog AS $$
  INSERT INTO pg_temp.app_reconciler_source
  VALUES (record::jsonb, is_scratch OR (facts::jsonb ->> 'isOurServer')::bool)
$$;

-- A dump with no record is taken to be by the owner of its database.
CREATE FUNCTION pg_temp.read_database(script text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog AS $$
  UPDATE pg_temp.app_reconciler_source SET
    statements = ARRAY(SELECT pg_temp.statements(script)),
    login = coalesce(record ->> 'login', (
      SELECT (parse_ident(owner))[1]
      FROM pg_temp.statements(script) AS statement,
        substring(statement FROM '^ALTER DATABASE ' || pg_temp.identifier() || ' OWNER TO (.*)') AS owner
      WHERE owner IS NOT NULL))
$$;

-- The same statement for this database and this login.
CREATE FUNCTION pg_temp.adapted(statement text) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
  login text := (SELECT login FROM pg_temp.app_reconciler_source);
  place text;
  part text[];
BEGIN
  part := regexp_match(statement, pg_temp.database_clause() || '( .*)');
  IF part IS NOT NULL THEN
    statement := format('%s DATABASE %I%s', part[1], current_database(), part[2]);
  END IF;
  FOREACH place IN ARRAY ARRAY[
    '^(ALTER ROLE |ALTER DEFAULT PRIVILEGES FOR ROLE )(%s)( .*)$',
    '^(.* (?:TO|FROM) )(%s)( WITH GRANT OPTION|)$'
  ] LOOP
    part := regexp_match(statement, format(place, pg_temp.identifier()));
    -- A value or a comment can end in anything, and is no role.
    CONTINUE WHEN part IS NULL OR part[2] ~ '^[^"]*''';
    IF (parse_ident(part[2], false))[1] = login THEN
      statement := part[1] || 'CURRENT_USER' || part[3];
    END IF;
  END LOOP;
  RETURN statement;
END $$;

-- The spec's extensions are made in the schema public, and the dump may have one in another.
CREATE FUNCTION pg_temp.drop_misplaced_extensions(script text) RETURNS SETOF bool
LANGUAGE sql SET search_path = pg_catalog AS $$
  SELECT pg_temp.try('DROP EXTENSION ' || part[1])
  FROM pg_temp.statements(script) AS statement,
    regexp_match(statement, '^CREATE EXTENSION IF NOT EXISTS (.*) WITH SCHEMA (.*)') AS part
  JOIN pg_extension ON extname = (parse_ident(part[1]))[1]
  JOIN pg_namespace ON pg_namespace.oid = extnamespace AND nspname <> (parse_ident(part[2]))[1]
  ORDER BY pg_extension.oid DESC
$$;

-- After the commit, ANALYZE would mark the rows of each page that it samples, and write that page to
-- the WAL again. The rows are worth more than their statistics, so no error here ends the restore.
CREATE FUNCTION pg_temp.gather_statistics() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
  relation regclass;
BEGIN
  FOR relation IN
    SELECT oid FROM pg_class
    WHERE relkind IN ('r', 'p', 'm') AND relpersistence <> 't' AND NOT relispartition
      AND relnamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
  LOOP
    BEGIN
      EXECUTE format('ANALYZE %s', relation);
    EXCEPTION WHEN OTHERS THEN
      NULL;
    END;
  END LOOP;
END $$;

-- One line for each kind: its word, how many there are, and the first names as hex. A termination
-- message has room for no more.
CREATE FUNCTION pg_temp.remarks() RETURNS SETOF text LANGUAGE sql SET search_path = pg_catalog AS $$
  SELECT concat_ws(' ', kind, count(*),
    array_to_string((array_agg(encode(convert_to(left(name, 40), 'UTF8'), 'hex') ORDER BY place))[:4], ' '))
  FROM (SELECT kind, name, min(place) AS place FROM pg_temp.app_reconciler_remarks GROUP BY 1, 2) AS once
  GROUP BY kind ORDER BY kind
$$;

CREATE FUNCTION pg_temp.locks_taken() RETURNS bigint LANGUAGE sql SET search_path = pg_catalog AS $$
  SELECT count(DISTINCT (locktype, relation, classid, objid)) FROM pg_locks WHERE pid = pg_backend_pid()
$$;
