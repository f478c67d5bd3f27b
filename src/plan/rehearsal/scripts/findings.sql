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
  CASE WHEN successor.is_table AND was.is_table THEN (pg_temp.counts(successor.id))[1] END AS rows_now,
  EXISTS (SELECT FROM jsonb_each(was.files) WHERE successor.files -> key <> value) AS has_new_files,
  pg_temp.shown(same.schema, same.name) AS name_now
FROM jsonb_to_recordset(:'before'::jsonb -> 'relations')
  AS was (id bigint, schema text, name text, is_table bool, files jsonb, lockable bigint[], rows bigint)
LEFT JOIN relations_now AS successor USING (schema, name)
LEFT JOIN relations_now AS same ON same.id = was.id;

-- A table that is made anew without its rows was dropped, whatever it is called.
UPDATE old_relations SET successor = NULL WHERE successor <> id AND rows > 0 AND rows_now = 0;

CREATE TEMPORARY TABLE old_columns AS
SELECT * FROM jsonb_to_recordset(:'before'::jsonb -> 'columns') AS was (
  relation bigint, number int, name text, type_id bigint, type text, modifier int, is_required bool, filled bigint);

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

INSERT INTO findings (change, name, rows, becomes)
SELECT CASE WHEN name_now = '' THEN 'drops' ELSE 'renames' END, shown, rows, nullif(name_now, '')
FROM old_relations WHERE successor IS NULL;

CREATE TEMPORARY VIEW column_pairs AS
SELECT
  old_relations.shown || '.' || was.name AS shown, rows, successor, is_table_now, was.*,
  now.name IS NULL AS is_gone,
  (now.relation, now.number) <> (was.relation, was.number) AS is_another,
  now.type_id AS type_id_now, now.type AS type_now, now.modifier AS modifier_now,
  same.name AS name_now
FROM old_columns AS was
JOIN old_relations ON id = was.relation AND successor IS NOT NULL
LEFT JOIN columns_now AS now ON now.relation = successor AND now.name = was.name
LEFT JOIN columns_now AS same ON same.relation = successor AND (same.relation, same.number) = (was.relation, was.number)
  AND is_table_now;

-- A column of the same name is as good as the old one only if it has been given the values.
INSERT INTO findings (change, name, rows, total, becomes)
SELECT CASE WHEN name_now IS NULL THEN 'drops' ELSE 'renames' END, shown, filled, rows, name_now
FROM column_pairs
WHERE CASE
  WHEN is_gone THEN true
  WHEN is_another AND is_table_now AND filled > 0 THEN (pg_temp.counts(successor, ARRAY[name]))[2] = 0
END;

INSERT INTO findings (change, name, becomes)
SELECT 'retypes', shown, type_now
FROM column_pairs
WHERE NOT is_gone AND type_now <> type AND (type_id_now, modifier_now) <> (type_id, modifier)
  AND NOT pg_temp.only_widens(type, modifier, type_now, modifier_now)
  AND shown NOT IN (SELECT name FROM findings);

-- A renamed column has been reported under its old name.
INSERT INTO findings (change, name)
SELECT 'requires', shown || '.' || now.name
FROM old_relations JOIN columns_now AS now ON now.relation = successor AND now.is_required AND is_table_now
WHERE NOT EXISTS (SELECT FROM old_columns AS was WHERE was.relation = id AND was.name = now.name AND was.is_required)
  AND NOT EXISTS (
    SELECT FROM column_pairs AS pair
    WHERE pair.relation = id AND pair.is_gone AND pair.name_now = now.name)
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
WHERE rows > 0 AND rows_now > 0 AND (has_new_files OR successor <> id);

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
