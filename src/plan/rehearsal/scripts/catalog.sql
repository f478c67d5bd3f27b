-- What a query can name, as before.sql and findings.sql see it. All of this ends with the session.
SET lock_timeout = '1min';

-- A partition counts as a part of its table, and an extension's tables do not count.
CREATE TEMPORARY VIEW relations AS
SELECT
  relation.oid::bigint AS id,
  nspname::text AS schema,
  relname::text AS name,
  relkind IN ('r', 'p') AS is_table,
  -- These bits stand for INSERT, UPDATE and DELETE.
  CASE WHEN relkind = 'v' THEN pg_relation_is_updatable(relation.oid, true) & 28 = 28 ELSE relkind <> 'm' END AS takes_writes,
  parts.files,
  parts.ids || ARRAY(SELECT indexrelid::bigint FROM pg_index WHERE indrelid::bigint = ANY (parts.ids)) AS lockable
FROM pg_class AS relation
JOIN pg_namespace ON pg_namespace.oid = relnamespace
CROSS JOIN LATERAL (
  SELECT array_agg(part::bigint) AS ids, jsonb_object_agg(part, pg_relation_filenode(part)) AS files
  FROM (SELECT relation.oid UNION SELECT relid::oid FROM pg_partition_tree(relation.oid)) AS tree (part)) AS parts
WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition
  AND nspname !~ '^pg_' AND nspname <> 'information_schema'
  AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = relation.oid AND deptype = 'e');

CREATE TEMPORARY VIEW columns AS
SELECT
  attrelid::bigint AS relation,
  attnum::int AS number,
  attname::text AS name,
  atttypid::bigint AS type_id,
  regexp_replace(format_type(atttypid, atttypmod), '^public\.', '') AS type,
  atttypmod AS modifier,
  ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid IN (atttypid, typelem, typbasetype)) AS labels,
  attgenerated <> '' AS is_generated,
  NOT attnotnull AND attgenerated = '' AS may_lack_values,
  (attnotnull OR typnotnull) AND NOT atthasdef AND attidentity = '' AND typdefault IS NULL AS is_required
FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
WHERE attnum > 0 AND NOT attisdropped;

-- The table's rows, and then the values in each of these columns, from one scan.
CREATE FUNCTION pg_temp.counts(relation bigint, names text[] DEFAULT '{}') RETURNS bigint[]
LANGUAGE plpgsql AS $$
DECLARE
  more text := (SELECT string_agg(format(', count(%I)', name), '' ORDER BY place)
    FROM unnest(names) WITH ORDINALITY AS given (name, place));
  counts bigint[];
BEGIN
  EXECUTE format('SELECT ARRAY[count(*)%s] FROM %s', more, relation::regclass) INTO counts;
  RETURN counts;
END $$;

-- Hashes of some of a column's values, by which to know it again under another identity.
CREATE FUNCTION pg_temp.sample(relation bigint, name text) RETURNS int[]
LANGUAGE plpgsql AS $$
DECLARE
  hashes int[];
BEGIN
  EXECUTE format('SELECT ARRAY(SELECT DISTINCT hashtext(value::text COLLATE "C")
      FROM (SELECT %I FROM %s LIMIT 200) AS first (value) WHERE value::text IS NOT NULL LIMIT 20)',
    name, relation::regclass) INTO hashes;
  RETURN hashes;
END $$;

-- Whether a column has most of the values of a sample. For an empty sample, any value will do.
CREATE FUNCTION pg_temp.has_values(relation bigint, name text, sample int[]) RETURNS bool
LANGUAGE plpgsql AS $$
DECLARE
  found_again bigint;
BEGIN
  IF cardinality(sample) = 0 THEN
    RETURN (pg_temp.counts(relation, ARRAY[name]))[2] > 0;
  END IF;
  EXECUTE format('SELECT count(DISTINCT hash) FROM (SELECT hashtext(%I::text COLLATE "C") FROM %s) AS hashes (hash) WHERE hash = ANY ($1)',
    name, relation::regclass) INTO found_again USING sample;
  RETURN 2 * found_again > cardinality(sample);
END $$;
