-- The database's own settings and its locale. See load.sql.

-- The settings of the dump's database and of its login, the one that wins last.
CREATE FUNCTION pg_temp.settings() RETURNS TABLE (statement text, name text, value text, is_the_logins bool)
LANGUAGE sql SET search_path = pg_catalog AS $$
  WITH given (statement, rank) AS (
    SELECT pg_temp.adapted(statement), CASE WHEN statement LIKE 'ALTER DATABASE %' THEN 1 ELSE 3 END
    FROM pg_temp.app_reconciler_source, unnest(statements) AS statement
    UNION ALL
    -- These are lists of identifiers, and any other value is one literal.
    SELECT format('ALTER ROLE CURRENT_USER IN DATABASE %I SET %I TO %s', current_database(), key,
      CASE WHEN key ~ '^search_path$|^temp_tablespaces$|_preload_libraries$' AND value <> '""'
        THEN value ELSE quote_literal(value) END), 2
    FROM pg_temp.app_reconciler_source, jsonb_each_text(record -> 'loginSettings'))
  SELECT statement, btrim(part[2], '"'), part[3], part[1] IN ('ALTER', 'ALTER ROLE CURRENT_USER IN')
  FROM given, regexp_match(statement, pg_temp.database_clause() || ' SET (\S+) TO (.*)') AS part
  WHERE part IS NOT NULL
  ORDER BY rank
$$;

-- A constraint or a materialized view may read these. Others could change how the dump is read.
CREATE FUNCTION pg_temp.settings_for_the_session() RETURNS SETOF text
LANGUAGE sql SET search_path = pg_catalog AS $$
  SELECT format('SET %I TO %s', name, value) FROM pg_temp.settings()
  WHERE is_the_logins AND (
    lower(name) IN ('search_path', 'timezone', 'datestyle', 'lc_monetary', 'default_text_search_config')
    OR name LIKE '%.%' AND name NOT IN (SELECT name FROM pg_settings))
$$;

-- "$user" stood for the source's login.
CREATE FUNCTION pg_temp.path_of_the_source(path text) RETURNS text
LANGUAGE sql SET search_path = pg_catalog AS $$
  SELECT coalesce(nullif(replace(path, '"$user"', coalesce(quote_ident(login), '"$user"')), ''), '""')
  FROM pg_temp.app_reconciler_source
$$;

-- Spellings such as en_US.UTF-8 and en_US.utf8 become one.
CREATE FUNCTION pg_temp.locale(provider text, language text, sorting text, letters text) RETURNS text
LANGUAGE sql SET search_path = pg_catalog AS $$
  SELECT regexp_replace(CASE
    WHEN language IS NOT NULL THEN provider || ':' || language
    WHEN sorting = letters THEN sorting
    ELSE sorting || '/' || letters
  END, 'utf-?8', 'utf8', 'gi')
$$;

CREATE FUNCTION pg_temp.compare_locales() RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
  source jsonb := (
    SELECT jsonb_object_agg(option[1], btrim(option[2], ''''))
    FROM pg_temp.app_reconciler_source, unnest(statements) AS statement,
      regexp_matches(statement, ' ([A-Z_]+) = (''[^'']*''|\w+)', 'g') AS option
    WHERE statement LIKE 'CREATE DATABASE %');
  -- Its columns differ between versions.
  this jsonb := (SELECT to_jsonb(d) FROM pg_database AS d WHERE datname = current_database());
  before text := pg_temp.locale(source ->> 'LOCALE_PROVIDER',
    coalesce(source ->> 'ICU_LOCALE', source ->> 'BUILTIN_LOCALE'),
    coalesce(source ->> 'LC_COLLATE', source ->> 'LOCALE'),
    coalesce(source ->> 'LC_CTYPE', source ->> 'LOCALE'));
  now text := pg_temp.locale(CASE this ->> 'datlocprovider' WHEN 'i' THEN 'icu' ELSE 'builtin' END,
    coalesce(this ->> 'datlocale', this ->> 'daticulocale'), this ->> 'datcollate', this ->> 'datctype');
BEGIN
  IF before <> now THEN
    PERFORM pg_temp.remark('locale', before), pg_temp.remark('locale', now);
  END IF;
END $$;

CREATE FUNCTION pg_temp.restore_database(path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
  source record := (SELECT source FROM pg_temp.app_reconciler_source AS source);
  setting record;
  statement text;
BEGIN
  FOR setting IN SELECT * FROM pg_temp.settings() LOOP
    IF NOT pg_temp.try(setting.statement) THEN
      PERFORM pg_temp.remark('setting', setting.name);
    END IF;
  END LOOP;
  IF source.login <> current_user AND source.login IN (SELECT nspname FROM pg_namespace) THEN
    EXECUTE format('ALTER ROLE CURRENT_USER IN DATABASE %I SET search_path TO %s', current_database(), path);
  END IF;
  FOREACH statement IN ARRAY source.statements LOOP
    IF statement ~ '^(GRANT|REVOKE|COMMENT) |^ALTER DATABASE .* CONNECTION LIMIT = \d+$' THEN
      PERFORM pg_temp.adapt_and_try(statement);
    END IF;
  END LOOP;
  PERFORM pg_temp.compare_locales();
  PERFORM pg_temp.remark('subscription', name)
  FROM jsonb_array_elements_text(source.record -> 'subscriptions') AS name;
END $$;
