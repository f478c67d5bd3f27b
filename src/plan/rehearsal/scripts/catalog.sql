-- What a query can name, as before.sql and findings.sql see it. All of this ends with the session.
SET lock_timeout = '1min';

-- A partition counts as a part of its table, and an extension's tables do not count.
CREATE TEMPORARY VIEW relations AS
SELECT
  relation.oid::bigint AS id,
  nspname::text AS schema,
  relname::text AS name,
  relkind IN ('r', 'p') AS is_table,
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
