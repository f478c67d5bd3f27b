-- The part of a backup's record that the database knows. The variable `facts` has facts.json,
-- where `tag` stands for this database.
WITH RECURSIVE
  facts (facts, tag) AS (SELECT :'facts'::jsonb, :'tag'::text),
  this AS (
    SELECT oid AS id, encoding, to_jsonb(d) AS columns
    FROM pg_database AS d WHERE datname = current_database()),
  -- The roles that own something here or are named here, and those that they have rights from.
  named (id) AS (
    SELECT refobjid FROM pg_shdepend, this
    WHERE refclassid = 'pg_authid'::regclass AND (dbid = this.id OR dbid = 0 AND objid = this.id)
    UNION SELECT setrole FROM pg_db_role_setting, this WHERE setdatabase = this.id
    UNION SELECT roleid FROM pg_auth_members JOIN named ON member = named.id),
  others AS (SELECT * FROM pg_roles WHERE NOT rolsuper AND rolname <> current_user)
SELECT jsonb_strip_nulls(jsonb_build_object(
  'release', facts -> 'release',
  'images', facts -> 'images',
  'migrated', facts -> 'migrated' -> tag,
  'usedSince', facts -> 'usedSince' -> tag,
  'server', current_setting('server_version'),
  'encoding', pg_encoding_to_char(encoding),
  'locale', jsonb_build_object(
    'collate', columns -> 'datcollate',
    'ctype', columns -> 'datctype',
    'provider', CASE columns ->> 'datlocprovider' WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' END,
    'name', coalesce(columns ->> 'datlocale', columns ->> 'daticulocale'),
    'rules', columns -> 'daticurules'),
  'login', current_user,
  -- A dump has only the settings that name its database.
  'loginSettings', (
    SELECT jsonb_object_agg(name, substr(item, length(name) + 2))
    FROM pg_db_role_setting, unnest(setconfig) AS item, split_part(item, '=', 1) AS name
    WHERE setdatabase = 0 AND pg_get_userbyid(setrole) = current_user),
  'superusers', (SELECT coalesce(jsonb_agg(rolname ORDER BY rolname), '[]') FROM pg_roles WHERE rolsuper),
  'roles', (
    SELECT jsonb_agg(jsonb_build_object(
      'name', role.rolname,
      'bypassesPolicies', role.rolbypassrls,
      'inherits', role.rolinherit,
      -- Each with whether it has this role's rights without a SET ROLE.
      'members', (
        SELECT jsonb_object_agg(others.rolname, pg_has_role(member, roleid, 'USAGE'))
        FROM pg_auth_members AS membership JOIN others ON others.oid = member
        WHERE roleid = role.oid
          AND (pg_has_role(member, roleid, 'USAGE') OR to_jsonb(membership) ->> 'set_option' IS DISTINCT FROM 'false')))
      ORDER BY role.rolname)
    FROM others AS role WHERE role.oid IN (TABLE named)),
  'subscriptions', (SELECT jsonb_agg(subname) FROM pg_subscription WHERE subdbid = this.id)))
FROM facts, this
