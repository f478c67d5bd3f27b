-- Compares the copy with what before.sql saw. It goes by names, as the version that serves does, and
-- by identity only to tell a rename from a drop.
\set before `cat "$WORK/before.json"`
\set locks `cat "$WORK/locks.json"`

CREATE TEMPORARY TABLE relations_now AS TABLE relations;
CREATE TEMPORARY TABLE columns_now AS SELECT * FROM columns WHERE relation IN (SELECT id FROM relations_now);

CREATE FUNCTION pg_temp.shown(schema text, name text) RETURNS text
LANGUAGE sql AS $$ SELECT concat_ws('.', nullif(schema, 'public'), name) $$;

-- Each relation that existed. `successor` is the one that has its name now.
CREATE TEMPORARY TABLE old_relations AS
SELECT
  was.*,
  pg_temp.shown(was.schema, was.name) AS shown,
  successor.id AS successor,
  successor.is_table AS is_table_now,
  successor.takes_writes,
  CASE WHEN successor.is_table AND was.is_table THEN (pg_temp.counts(successor.id))[1] END AS rows_now,
  EXISTS (SELECT FROM jsonb_each(was.files) WHERE successor.files -> key <> value) AS has_new_files,
  pg_temp.shown(same.schema, same.name) AS name_now
FROM jsonb_to_recordset(:'before'::jsonb -> 'relations')
  AS was (id bigint, schema text, name text, is_table bool, files jsonb, lockable bigint[], rows bigint)
LEFT JOIN relations_now AS successor USING (schema, name)
LEFT JOIN relations_now AS same ON same.id = was.id;

-- A view stands in for a table only if it can be written to.
UPDATE old_relations SET successor = NULL WHERE is_table AND NOT takes_writes;

CREATE TEMPORARY TABLE old_columns AS
SELECT * FROM jsonb_to_recordset(:'before'::jsonb -> 'columns') AS was (
  relation bigint, number int, name text, type_id bigint, type text, modifier int, labels text[],
  is_generated bool, is_required bool, filled bigint, sample int[]);

-- Whether every old value still fits, and comes back in the same form.
CREATE FUNCTION pg_temp.only_widens(was text, was_modifier int, becomes text, modifier int) RETURNS bool
LANGUAGE sql AS $$
  SELECT CASE
    WHEN regexp_replace(was_plain, '^character varying', 'text') <> regexp_replace(plain, '^character varying', 'text') THEN false
    WHEN plain ~ '^(character|bit)(\[\])?$' THEN false
    WHEN modifier = -1 THEN true
    WHEN was_modifier = -1 THEN false
    -- The lower 16 bits are the scale.
    WHEN plain ~ '^numeric' THEN modifier >= was_modifier AND (modifier - was_modifier) % 65536 = 0
    ELSE plain ~ '^(character varying|bit varying|time)' AND modifier >= was_modifier
  END
  FROM regexp_replace(was, '\([-0-9,]+\)', '') AS was_plain, regexp_replace(becomes, '\([-0-9,]+\)', '') AS plain
$$;

CREATE TEMPORARY TABLE findings (
  change text, name text, rows bigint, total bigint, seconds bigint, becomes text);

-- A column of the same name is as good as the old one only if it has been given the values.
CREATE TEMPORARY TABLE column_pairs AS
SELECT
  old_relations.shown || '.' || was.name AS shown, rows, was.*,
  CASE
    WHEN now.name IS NULL THEN true
    WHEN (now.relation, now.number) <> (was.relation, was.number) AND filled > 0
      THEN NOT pg_temp.has_values(successor, now.name, sample)
    ELSE false
  END AS is_gone,
  now.type_id AS type_id_now, now.type AS type_now, now.modifier AS modifier_now,
  now.labels AS labels_now, now.is_generated AS is_generated_now,
  same.name AS name_now
FROM old_columns AS was
JOIN old_relations ON id = was.relation AND successor IS NOT NULL
LEFT JOIN columns_now AS now ON now.relation = successor AND now.name = was.name
LEFT JOIN columns_now AS same ON same.relation = successor AND (same.relation, same.number) = (was.relation, was.number)
  AND is_table_now;

-- The same goes for a table. Values that all its rows share may only be a default.
UPDATE old_relations SET successor = NULL
WHERE successor <> id AND EXISTS (SELECT FROM column_pairs WHERE relation = id AND is_gone AND filled > 0)
  AND NOT EXISTS (SELECT FROM column_pairs WHERE relation = id AND NOT is_gone AND cardinality(sample) > 1);
DELETE FROM column_pairs WHERE relation IN (SELECT id FROM old_relations WHERE successor IS NULL);

INSERT INTO findings (change, name, rows, becomes)
SELECT CASE WHEN name_now = '' THEN 'drops' ELSE 'renames' END, shown, rows, nullif(name_now, '')
FROM old_relations WHERE successor IS NULL;

INSERT INTO findings (change, name, rows, total, becomes)
SELECT CASE WHEN name_now IS NULL THEN 'drops' ELSE 'renames' END, shown, filled, rows, name_now
FROM column_pairs WHERE is_gone;

INSERT INTO findings (change, name, becomes)
SELECT 'retypes', shown, becomes
FROM column_pairs, LATERAL (
  SELECT CASE
    WHEN type_now <> type AND (type_id_now, modifier_now) <> (type_id, modifier)
      AND NOT pg_temp.only_widens(type, modifier, type_now, modifier_now) THEN type_now
    WHEN NOT labels <@ labels_now THEN type_now || ' without some of its values'
    WHEN is_generated_now AND NOT is_generated THEN type_now || ' that is generated'
  END) AS change (becomes)
WHERE NOT is_gone AND becomes IS NOT NULL;

-- Inserts into a view go to the table that it stands in for. A required column that was renamed
-- has been reported under its old name.
INSERT INTO findings (change, name)
SELECT 'requires', shown || '.' || now.name
FROM old_relations
JOIN columns_now AS now ON now.relation = CASE WHEN is_table_now THEN successor ELSE id END
WHERE is_table AND successor IS NOT NULL AND now.is_required
  AND NOT EXISTS (
    SELECT FROM old_columns AS was
    WHERE was.relation = id AND was.is_required
      AND (was.name = now.name OR (was.relation, was.number) = (now.relation, now.number)))
  AND shown || '.' || now.name NOT IN (SELECT name FROM findings);

-- A lock against reads stops writes too.
INSERT INTO findings (change, name, seconds)
WITH longest AS (
  SELECT shown,
    coalesce(max(until - since) FILTER (WHERE stops_reads), '0') AS reads,
    max(until - since) AS writes
  FROM jsonb_to_recordset(:'locks'::jsonb) AS held (relation bigint, stops_reads bool, since timestamptz, until timestamptz)
  JOIN (SELECT shown, unnest(lockable) AS relation FROM old_relations) AS existed USING (relation)
  GROUP BY shown)
SELECT 'locks-reads', shown, round(extract(epoch FROM reads)) FROM longest WHERE reads >= '1 second'
UNION ALL
SELECT 'locks-writes', shown, round(extract(epoch FROM writes)) FROM longest WHERE writes - reads >= '1 second';

INSERT INTO findings (change, name, rows)
SELECT 'rewrites', shown, rows FROM old_relations
WHERE successor IS NOT NULL AND rows > 0 AND rows_now > 0 AND (has_new_files OR successor <> id);

INSERT INTO findings (change, name, rows, total)
SELECT 'deletes', shown, rows - rows_now, rows FROM old_relations WHERE successor IS NOT NULL AND rows_now < rows;

-- What would break comes first, since the end of a long report is cut off.
CREATE TEMPORARY VIEW ranked AS
SELECT *, change IN ('drops', 'renames', 'retypes', 'requires') AS breaks,
  array_position(ARRAY['drops', 'renames', 'retypes', 'requires', 'locks-reads', 'locks-writes', 'rewrites', 'deletes'], change) AS rank
FROM findings;

SELECT concat_ws(' ', 'rehearsed', count(*) FILTER (WHERE breaks), count(*)) FROM ranked;
SELECT array_to_string(ARRAY[
  change, regexp_replace(name, '[[:cntrl:]]', '?', 'g'), rows::text, total::text, seconds::text,
  regexp_replace(becomes, '[[:cntrl:]]', '?', 'g')], E'\t', '')
FROM ranked ORDER BY rank, seconds DESC, name COLLATE "C";
