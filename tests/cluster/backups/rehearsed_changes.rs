//! What a rehearsal finds for each kind of migration.

use super::rehearsal::{findings, serving, sql_migration};
use super::*;

on_both_versions!(each_kind_of_migration_gets_its_finding);

/// Each case has a table of its own, for which `@` stands.
const TABLE: &str = "
    CREATE TABLE @ (id int PRIMARY KEY, name varchar(20), price numeric(6, 2), note text NOT NULL DEFAULT '');
    INSERT INTO @ VALUES (1, 'a', 1), (2, 'b', NULL), (3, NULL, NULL);";
const PARTITIONS: &str = "
    CREATE TABLE @_all (id int, name text) PARTITION BY LIST (id);
    CREATE TABLE @_1 PARTITION OF @_all FOR VALUES IN (1);
    CREATE TABLE @_2 PARTITION OF @_all FOR VALUES IN (2);
    INSERT INTO @_all VALUES (1, 'a'), (2, 'b')";
const MOOD: &str = "CREATE TYPE @_mood AS ENUM ('a', 'b'); ALTER TABLE @ ADD mood @_mood";

/// What is there besides the table, the migration, and its findings.
#[rustfmt::skip]
const CASES: [(&str, &str, &str); 52] = [
    ("", "CREATE TABLE @_new (id int NOT NULL REFERENCES @)", ""),
    ("", "ALTER TABLE @ ADD more text", ""),
    ("", "ALTER TABLE @ ADD more int NOT NULL DEFAULT 1", ""),
    ("", "CREATE INDEX CONCURRENTLY ON @ (name)", ""),
    ("", "ALTER TABLE @ ALTER name TYPE varchar(40)", ""),
    ("", "ALTER TABLE @ ALTER name TYPE text", ""),
    ("", "ALTER TABLE @ ALTER price TYPE numeric(9, 2)", ""),
    ("", "ALTER TABLE @ ALTER note DROP NOT NULL", ""),
    ("", "UPDATE @ SET name = 'c'; INSERT INTO @ VALUES (4)", ""),
    ("", "ALTER TABLE @ ADD more text; ALTER TABLE @ DROP more", ""),
    ("", "BEGIN; DROP TABLE @; ROLLBACK", ""),
    ("", "ALTER TABLE @ RENAME TO @_new; CREATE VIEW @ AS TABLE @_new", ""),
    ("", "ALTER TABLE @ ADD new varchar(20); UPDATE @ SET new = name; ALTER TABLE @ DROP name; ALTER TABLE @ RENAME new TO name", ""),
    ("CREATE TYPE @_mood AS ENUM ('a'); ALTER TABLE @ ADD mood @_mood", "ALTER TYPE @_mood RENAME TO @_new; ALTER TYPE @_new ADD VALUE 'b'", ""),
    ("CREATE VIEW @_v AS SELECT id FROM @", "DROP VIEW @_v; CREATE VIEW @_v AS SELECT name, id FROM @", ""),
    ("", "ALTER TABLE @ ADD more int GENERATED ALWAYS AS IDENTITY", "Rewrites @ 3"),
    ("", "ALTER TABLE @ ADD more float DEFAULT random()", "Rewrites @ 3"),
    ("", "CREATE TABLE @_new (LIKE @ INCLUDING ALL); INSERT INTO @_new TABLE @; DROP TABLE @; ALTER TABLE @_new RENAME TO @", "Rewrites @ 3"),
    ("", "DELETE FROM @ WHERE id = 1", "Deletes @ 1 3"),
    ("", "TRUNCATE @", "Deletes @ 3 3"),
    (PARTITIONS, "DROP TABLE @_1", "Deletes @_all 1 2"),
    ("", "BEGIN; ALTER TABLE @ ADD more text; SELECT pg_sleep(3); COMMIT", "LocksReads @"),
    ("", "BEGIN; CREATE INDEX ON @ (name); SELECT pg_sleep(3); COMMIT", "LocksWrites @"),
    ("", "ALTER TABLE @ DROP name", "Drops @.name 2 3"),
    ("", "DO $$ BEGIN EXECUTE 'ALTER TABLE @ DR' || 'OP note'; END $$", "Drops @.note 3 3"),
    ("", "ALTER TABLE @ DROP name, ADD name varchar(20)", "Drops @.name 2 3"),
    (PARTITIONS, "ALTER TABLE @_all DROP name", "Drops @_all.name 2 2"),
    ("", "DROP TABLE @", "Drops @ 3"),
    ("", "CREATE TABLE @_new (LIKE @); DROP TABLE @; ALTER TABLE @_new RENAME TO @", "Drops @ 3"),
    ("CREATE VIEW @_v AS SELECT name FROM @", "ALTER TABLE @ DROP name CASCADE", "Drops @.name 2 3; Drops @_v"),
    ("CREATE SCHEMA @; CREATE TABLE @.\"Ünd 'x\" (\"a b\" int)", "ALTER TABLE @.\"Ünd 'x\" DROP \"a b\"", "Drops @.Ünd 'x.a b 0 0"),
    ("", "ALTER TABLE @ DROP name, ADD name varchar(20) NOT NULL DEFAULT 'a'", "Drops @.name 2 3"),
    ("", "CREATE TABLE @_new (LIKE @ INCLUDING ALL); DROP TABLE @; ALTER TABLE @_new RENAME TO @; INSERT INTO @ VALUES (1)", "Drops @ 3"),
    ("", "ALTER TABLE @ RENAME TO @_new; CREATE VIEW @ AS SELECT DISTINCT * FROM @_new", "Renames @ 3 @_new"),
    ("", "CREATE TABLE @_new (LIKE @); DROP TABLE @; CREATE VIEW @ AS TABLE @_new", "Drops @ 3"),
    ("UPDATE @ SET note = id", "ALTER TABLE @ RENAME note TO old; ALTER TABLE @ ADD note text DEFAULT 'x'", "Renames @.note 3 3 old"),
    (MOOD, "ALTER TYPE @_mood RENAME VALUE 'b' TO 'c'", "Retypes @.mood @_mood without some of its values"),
    (MOOD, "ALTER TYPE @_mood RENAME TO @_old; CREATE TYPE @_mood AS ENUM ('a'); ALTER TABLE @ ALTER mood TYPE @_mood USING mood::text::@_mood", "Retypes @.mood @_mood without some of its values; Rewrites @ 3"),
    ("ALTER TABLE @ ADD twice int", "ALTER TABLE @ DROP twice, ADD twice int GENERATED ALWAYS AS (2 * id) STORED", "Retypes @.twice integer that is generated; Rewrites @ 3"),
    ("", "ALTER TABLE @ RENAME TO @_new; CREATE VIEW @ AS TABLE @_new; ALTER TABLE @_new ADD more int NOT NULL DEFAULT 1; ALTER TABLE @_new ALTER more DROP DEFAULT", "Requires @.more"),
    ("ALTER TABLE @ ADD value json DEFAULT '{}', ADD found_again point DEFAULT '(0,0)'", "ALTER TABLE @ RENAME TO @_new; ALTER TABLE @_new RENAME id TO key; CREATE VIEW @ AS SELECT key AS id, name, price, note, value, found_again FROM @_new", ""),
    ("", "ALTER TABLE @ RENAME id TO key", "Renames @.id 3 3 key"),
    ("", "ALTER TABLE @ RENAME TO @_new", "Renames @ 3 @_new"),
    ("CREATE SCHEMA @", "ALTER TABLE @ SET SCHEMA @", "Renames @ 3 @.@"),
    ("", "ALTER TABLE @ ALTER id TYPE bigint", "Retypes @.id bigint; Rewrites @ 3"),
    ("", "ALTER TABLE @ ALTER name TYPE varchar(5)", "Retypes @.name character varying(5); Rewrites @ 3"),
    ("", "ALTER TABLE @ ALTER note TYPE varchar(5)", "Retypes @.note character varying(5); Rewrites @ 3"),
    ("", "ALTER TABLE @ ALTER price TYPE numeric(9, 3)", "Retypes @.price numeric(9,3); Rewrites @ 3"),
    ("", "ALTER TABLE @ ADD more int NOT NULL DEFAULT 1; ALTER TABLE @ ALTER more DROP DEFAULT", "Requires @.more"),
    ("", "UPDATE @ SET name = ''; ALTER TABLE @ ALTER name SET NOT NULL", "Requires @.name"),
    ("", "ALTER TABLE @ ALTER note DROP DEFAULT", "Requires @.note"),
    ("CREATE DOMAIN @_d AS int NOT NULL; TRUNCATE @", "ALTER TABLE @ ADD more @_d", "Requires @.more"),
];

fn each_kind_of_migration_gets_its_finding(major: u32) {
    let table = |index: usize| format!("t{index:02}");
    let script = |part: fn(&(&str, &str, &str)) -> String| -> String {
        let cases = CASES.iter().enumerate();
        cases
            .map(|(index, case)| part(case).replace('@', &table(index)) + ";\n")
            .collect()
    };
    let (ns, _reconciler) = shop(rehearsal::spec());
    let node = Node::new(&ns, "shop", major);
    let _primary = serving(&node, &script(|case| format!("{TABLE} {}", case.0)));
    ns.edit(
        "shop",
        sql_migration("web:2", &script(|case| case.1.into())),
    );
    node.run_job("rehearsal");
    ns.condition("shop", "Migrated", "WouldBreak");

    let all = findings(&ns);
    for (index, (_, migration, expected)) in CASES.iter().enumerate() {
        // On a slow machine, any statement may hold its lock for a second.
        let counts = |it: &&String| {
            it.contains(&table(index))
                && (!it.starts_with("Locks") || expected.starts_with("Locks"))
        };
        let found = Vec::from_iter(all.iter().filter(counts).cloned()).join("; ");
        assert_eq!(found.replace(&table(index), "@"), *expected, "{migration}");
    }
}
