-- Roles, policies, owners and grants, so that no role sees more rows than before. See load.sql.

-- A new server of ours has none of the roles that own something, or that a grant or a policy names.
-- They come back with no way to log in, and with their memberships, which policies go by.
CREATE FUNCTION pg_temp.make_roles() RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
  roles jsonb := (SELECT record -> 'roles' FROM pg_temp.app_reconciler_source WHERE may_make_roles);
  role jsonb;
  member text;
  inherits text;
  made text[] := '{}';
BEGIN
  IF NOT (SELECT rolsuper FROM pg_roles WHERE rolname = current_user) THEN
    RETURN;
  END IF;
  FOR role IN SELECT jsonb_array_elements(roles) LOOP
    CONTINUE WHEN role ->> 'name' IN (SELECT rolname FROM pg_roles) OR role ->> 'name' LIKE 'pg\_%';
    EXECUTE format('CREATE ROLE %I %s %s', role ->> 'name',
      CASE WHEN (role ->> 'bypassesPolicies')::bool THEN 'BYPASSRLS' END,
      CASE WHEN NOT (role ->> 'inherits')::bool THEN 'NOINHERIT' END);
    made := made || (role ->> 'name');
    PERFORM pg_temp.remark('made-role', role ->> 'name');
  END LOOP;
  FOR role IN SELECT jsonb_array_elements(roles) LOOP
    FOR member, inherits IN SELECT * FROM jsonb_each_text(role -> 'members') LOOP
      CONTINUE WHEN role ->> 'name' <> ALL (made) AND member <> ALL (made);
      PERFORM pg_temp.try(format('GRANT %I TO %I %s', role ->> 'name', member,
        CASE WHEN current_setting('server_version_num')::int >= 160000 THEN 'WITH INHERIT ' || inherits::bool END));
    END LOOP;
  END LOOP;
END $$;

-- The roles that were members of these, and are here and are not.
CREATE FUNCTION pg_temp.former_members(groups text[]) RETURNS SETOF text
LANGUAGE sql SET search_path = pg_catalog AS $$
  WITH RECURSIVE members (name) AS (
    SELECT unnest(groups)
    UNION
    SELECT member.key
    FROM members, pg_temp.app_reconciler_source, jsonb_array_elements(record -> 'roles') AS role,
      jsonb_each(role -> 'members') AS member
    WHERE role ->> 'name' = members.name AND member.value::bool)
  SELECT name FROM members JOIN pg_roles AS member ON rolname = name
  WHERE NOT EXISTS (SELECT FROM pg_roles WHERE rolname = ANY (groups) AND pg_has_role(member.oid, oid, 'USAGE'))
$$;

-- A policy that cannot be made ends the restore. One that restricts a group goes on restricting
-- each of its members, also if that membership is missing here.
CREATE FUNCTION pg_temp.make_policies(script text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
  -- A superuser that is missing here may well have been an earlier login.
  logins text[] := (
    SELECT login || ARRAY(SELECT jsonb_array_elements_text(record -> 'superusers') EXCEPT SELECT rolname FROM pg_roles)
    FROM pg_temp.app_reconciler_source);
  statement text;
  part text[];
  roles text[];
  member text;
BEGIN
  FOR statement IN SELECT pg_temp.statements(script) LOOP
    part := regexp_match(statement, format(
      '^(CREATE POLICY %1$s ON %1$s\.%1$s( AS RESTRICTIVE)?(?: FOR \w+)? TO )((?:%1$s, )*%1$s)(.*)$',
      pg_temp.identifier()));
    IF part IS NOT NULL THEN
      roles := ARRAY(
        SELECT CASE WHEN name = ANY (logins) THEN current_user::text ELSE name END
        FROM regexp_matches(part[3], pg_temp.identifier(), 'g') AS spelled, unnest(parse_ident(spelled[1])) AS name);
      FOR member IN SELECT pg_temp.former_members(roles) WHERE part[2] IS NOT NULL LOOP
        roles := roles || member;
        PERFORM pg_temp.remark('member', member);
      END LOOP;
      statement := part[1] || (SELECT string_agg(quote_ident(name), ', ') FROM unnest(roles) AS name) || part[4];
    END IF;
    EXECUTE statement;
  END LOOP;
END $$;

-- What a superuser owned may well be the login's: an earlier login was one, and no policy held it.
CREATE FUNCTION pg_temp.note_lost_owner(object text, owner text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
BEGIN
  IF (SELECT coalesce(record -> 'superusers', '["postgres"]') ? owner FROM pg_temp.app_reconciler_source) THEN
    RETURN;
  END IF;
  PERFORM pg_temp.remark('owner', owner);
  INSERT INTO pg_temp.app_reconciler_orphans
  VALUES (substring(object FROM '^(?:TABLE|VIEW|MATERIALIZED VIEW|FUNCTION|PROCEDURE) (.*)'));
END $$;

CREATE FUNCTION pg_temp.note_failure(statement text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
  name text := '(' || pg_temp.identifier() || ')';
  extra text[] := regexp_match(statement, '^(?:CREATE|ALTER) (PUBLICATION|EVENT TRIGGER) ' || name);
  owner text[] := regexp_match(statement, '^ALTER (.*) OWNER TO ' || name || '$');
  grantee text := substring(statement FROM '^(?:GRANT|ALTER DEFAULT) .* TO ' || name || '(?: WITH GRANT OPTION)?$');
BEGIN
  IF extra IS NOT NULL AND owner IS NULL THEN
    PERFORM pg_temp.remark(lower(replace(extra[1], ' ', '-')), (parse_ident(extra[2]))[1]);
  ELSIF extra IS NULL AND owner IS NOT NULL THEN
    PERFORM pg_temp.note_lost_owner(owner[1], (parse_ident(owner[2]))[1]);
  ELSIF grantee IS NOT NULL AND grantee !~ '^CURRENT_USER$|^app_reconciler_' THEN
    PERFORM pg_temp.remark('grantee', (parse_ident(grantee))[1]);
  END IF;
END $$;

CREATE FUNCTION pg_temp.adapt_and_try(script text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
  statement text;
BEGIN
  FOR statement IN SELECT pg_temp.adapted(given) FROM pg_temp.statements(script) AS given LOOP
    -- The login has made it, and so owns it.
    CONTINUE WHEN statement LIKE 'ALTER % OWNER TO CURRENT_USER';
    IF NOT pg_temp.try(statement) THEN
      PERFORM pg_temp.note_failure(statement);
    END IF;
  END LOOP;
END $$;

-- Whether policies hide rows from this login, which they did not from the source's.
CREATE FUNCTION pg_temp.lacks_bypass() RETURNS bool LANGUAGE sql SET search_path = pg_catalog AS $$
  SELECT EXISTS (SELECT FROM pg_class WHERE relrowsecurity AND relforcerowsecurity)
    AND NOT (SELECT rolsuper OR rolbypassrls FROM pg_roles WHERE rolname = current_user)
$$;

-- A materialized view holds what its owner may see. One whose owner may not fill it stays empty, and
-- so does any that builds on it. The search path is the session's here, as for the dump's own SQL.
CREATE FUNCTION pg_temp.refresh_views(script text) RETURNS void LANGUAGE plpgsql SET row_security = on AS $$
DECLARE
  statement text;
  lacks_bypass bool := pg_temp.lacks_bypass();
BEGIN
  IF lacks_bypass THEN
    PERFORM pg_temp.remark('bypass', current_user::text);
  END IF;
  FOR statement IN SELECT pg_temp.statements(script) LOOP
    BEGIN
      EXECUTE statement;
    EXCEPTION WHEN insufficient_privilege OR object_not_in_prerequisite_state OR undefined_object THEN
      -- A policy may read a setting that only the app's sessions have.
      IF SQLSTATE = '42704' AND NOT lacks_bypass THEN
        RAISE;
      END IF;
      PERFORM pg_temp.remark('unfilled', replace(statement, 'REFRESH MATERIALIZED VIEW ', ''));
    END;
  END LOOP;
END $$;

-- A view, and a function that is SECURITY DEFINER, reads with its owner's rights. If that is now the
-- login, policies no longer hide rows from it. No catalog says what a function reads or calls, so
-- wherever there are policies, each materialized view may have been filled with too many rows.
CREATE FUNCTION pg_temp.objects_to_close() RETURNS TABLE (object text, name text)
LANGUAGE sql SET search_path = pg_catalog AS $$
  WITH RECURSIVE
    orphans (name) AS (
      SELECT parse_ident(identity, false) FROM pg_temp.app_reconciler_orphans WHERE identity IS NOT NULL),
    orphaned_relations (id) AS (SELECT to_regclass(format('%I.%I', name[1], name[2]))::oid FROM orphans),
    functions AS (
      SELECT pg_proc.oid AS id, name[1] || '.' || name[2] AS name
      FROM pg_proc JOIN pg_namespace ON pg_namespace.oid = pronamespace
      JOIN orphans ON nspname = name[1] AND proname = name[2]
      WHERE prosecdef AND pg_get_userbyid(proowner) = current_user),
    reads (view, source) AS (
      SELECT ev_class, refobjid FROM pg_rewrite
      JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = pg_rewrite.oid
      WHERE rulename = '_RETURN' AND refclassid = 'pg_class'::regclass),
    guarded (id) AS (SELECT oid FROM pg_class WHERE relrowsecurity),
    over_guarded (id) AS (SELECT view FROM reads WHERE source IN (TABLE guarded) AND view IN (TABLE orphaned_relations)),
    views (id) AS (
      TABLE over_guarded
      UNION
      SELECT oid FROM pg_class WHERE relkind = 'm' AND EXISTS (TABLE guarded)
        AND (oid IN (TABLE orphaned_relations) OR EXISTS (TABLE over_guarded) OR EXISTS (TABLE functions))
      UNION
      SELECT view FROM reads JOIN views ON source = id)
  SELECT 'TABLE ' || id::regclass, id::regclass::text FROM views
  UNION SELECT 'ROUTINE ' || id::regprocedure, name FROM functions
$$;

-- Where there are no policies, the login gains nothing by them, and keeps its right.
CREATE FUNCTION pg_temp.close_orphans() RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
  closed record;
  everyone text := (
    SELECT concat_ws(', ', 'PUBLIC', string_agg(quote_ident(rolname), ', ')) FROM pg_roles
    WHERE rolname <> current_user OR EXISTS (SELECT FROM pg_class WHERE relrowsecurity));
BEGIN
  FOR closed IN SELECT * FROM pg_temp.objects_to_close() ORDER BY name LOOP
    EXECUTE format('REVOKE ALL ON %s FROM %s CASCADE', closed.object, everyone);
    PERFORM pg_temp.remark('closed', closed.name);
  END LOOP;
END $$;
