//! A restored database answers each role as its source did, or the status says what is missing.

use super::*;

on_both_versions!(
    a_new_server_gives_each_role_the_same_answers,
    a_plain_login_gets_the_rows_and_shows_nobody_more_of_them
);

/// By the app's login, whichever that is.
const OF_THE_LOGIN: &str = r#"
    CREATE SCHEMA store;
    CREATE SCHEMA AUTHORIZATION CURRENT_USER;
    CREATE TABLE mine AS SELECT 'own schema' AS word;
    ALTER DATABASE shop SET search_path = store, "$user", public;
    ALTER DATABASE shop SET timezone = 'Asia/Tokyo';
    ALTER ROLE CURRENT_USER SET datestyle = 'German';
    ALTER DATABASE shop CONNECTION LIMIT 50;
    CREATE TABLE store.orders (id int, is_public bool, at timestamptz DEFAULT '2026-01-01 00:00Z');
    INSERT INTO store.orders VALUES (1, true), (2, false);
    ALTER TABLE store.orders ENABLE ROW LEVEL SECURITY;
    CREATE POLICY shown ON store.orders USING (is_public);
    CREATE POLICY "for, the login" ON store.orders TO CURRENT_USER, pg_monitor USING (id <> ALL ('{1}'::int[]));
    GRANT USAGE ON SCHEMA store TO PUBLIC;
    CREATE FUNCTION store.secret() RETURNS int LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN RETURN 7; /*
ALTER TABLE store.orders OWNER TO visitor;
    */ END $$;
    REVOKE ALL ON FUNCTION store.secret FROM PUBLIC;"#;

/// By a superuser. The view's owner has a name that needs every kind of quoting.
const OF_THE_ADMIN: &str = r#"
    CREATE ROLE "it's ""a"";
-- viewer"; CREATE ROLE visitor; CREATE ROLE intern; CREATE ROLE interns ROLE intern;
    \set viewer 'it''s "a";\n-- viewer'
    ALTER DATABASE shop SET app.motto = 'a; ''b'' TO c';
    GRANT SELECT ON store.orders TO :"viewer", intern;
    CREATE VIEW store.listed AS TABLE store.orders;
    CREATE MATERIALIZED VIEW store.counted AS SELECT count(*) FROM store.orders WITH NO DATA;
    CREATE FUNCTION store.how_many() RETURNS bigint SECURITY DEFINER RETURN (SELECT count(*) FROM store.orders);
    ALTER VIEW store.listed OWNER TO :"viewer";
    ALTER MATERIALIZED VIEW store.counted OWNER TO :"viewer";
    ALTER FUNCTION store.how_many OWNER TO :"viewer";
    REFRESH MATERIALIZED VIEW store.counted;
    CREATE VIEW store.on_top AS TABLE store.listed;
    CREATE MATERIALIZED VIEW store.filled AS SELECT store.how_many();
    GRANT SELECT ON store.listed, store.counted, store.on_top, store.filled TO visitor;
    CREATE PUBLICATION cdc FOR ALL TABLES;"#;

const QUESTIONS: [&str; 12] = [
    "SELECT count(*), min(at) FROM orders",
    "TABLE mine",
    "SHOW app.motto",
    "SELECT pubname, datconnlimit, current_setting('app.tenant'), pg_has_role('gate', 'visitor', 'MEMBER'),
        pg_has_role('gate', 'visitor', 'USAGE') FROM pg_publication, pg_database WHERE datname = current_database()",
    "SET ROLE intern; SELECT count(*) FROM orders",
    "SET ROLE visitor; SELECT count(*) FROM orders",
    "SET ROLE visitor; SELECT secret()",
    "SET ROLE visitor; SELECT count(*) FROM listed",
    "SET ROLE visitor; SELECT count(*) FROM on_top",
    "SET ROLE visitor; TABLE counted",
    "SET ROLE visitor; SELECT how_many()",
    "SET ROLE visitor; TABLE filled",
];

fn answers(ask: impl Fn(&str) -> Output, questions: &[&str]) -> Vec<String> {
    let answer = |question: &&str| match ask(question) {
        output if output.code == 0 => output.out.trim().into(),
        output if output.err.contains("permission denied") => "denied".into(),
        output => output.err,
    };
    questions.iter().map(answer).collect()
}

/// As `kubectl exec` reaches the server.
fn as_superuser(node: &Node, primary: &Pod, sql: &str) -> Output {
    let mut psql = node.command("psql", &node.connection());
    psql.args([
        "-XAtq",
        "-v",
        "ON_ERROR_STOP=1",
        "-U",
        "postgres",
        "-h",
        primary.socket_dir(),
    ]);
    run(&mut psql, sql.as_bytes())
}

fn fill_with_roles(node: &Node, primary: &Pod) {
    node.sql(0, OF_THE_LOGIN);
    as_superuser(node, primary, OF_THE_ADMIN).ok();
}

fn a_new_server_gives_each_role_the_same_answers(major: u32) {
    let settings = merged_all([
        json!({"dbname": "shop"}),
        login("login", "first"),
        backup(json!({})),
    ]);
    let (source, _reconciler) = shop(database(settings));
    let source_node = Node::new(&source, "shop", major);
    let primary = start_database(&source_node);
    fill_with_roles(&source_node, &primary);
    source_node.sql(
        0,
        "CREATE POLICY nothing ON orders AS RESTRICTIVE TO interns USING (false);
        ALTER ROLE CURRENT_USER SET app.tenant = 7;
        CREATE ROLE gate NOINHERIT IN ROLE visitor; GRANT USAGE ON SCHEMA store TO gate",
    );
    let expected = answers(|it| source_node.try_sql(0, it), &QUESTIONS);
    assert_eq!(
        expected[4..],
        ["0", "denied", "denied", "1", "1", "1", "1", "1"]
    );
    let (name, _) = back_up(&source_node);
    drop(primary);

    let other = json!({"dbname": "copy", "restore": {"backup": name, "claim": "copied"}});
    let (ns, _reconciler) = shop(database(other));
    let node = Node::new(&ns, "shop", 18);
    copy_backups(&source_node, &node);
    let _primary = start_database(&node);
    restore(&node);
    wait_for_result(&ns, &format!("restored from {name}"));
    assert_eq!(answers(|it| node.try_sql(0, it), &QUESTIONS), expected);
    let owner = "SELECT relowner = current_user::regrole FROM pg_class WHERE relname = 'orders'";
    assert_eq!(node.sql(0, owner), "t");
    assert_eq!(
        node.sql(
            0,
            "SELECT bool_or(rolcanlogin) FROM pg_roles WHERE rolname ~ 'vi|intern'"
        ),
        "f"
    );
    assert_has(
        ns.wait_for_warning("NotRestored"),
        "has made the role \"gate\"",
    );
}

/// The dump's record is damaged, so it restores like one of 0.2.0.
fn a_plain_login_gets_the_rows_and_shows_nobody_more_of_them(major: u32) {
    let settings = json!({"dbname": "shop", "superuser": false});
    let (ns, _reconciler) = shop(database(merged(settings, backup(json!({})))));
    let node = Node::new(&ns, "shop", major);
    let primary = start_database(&node);
    fill_with_roles(&node, &primary);
    as_superuser(
        &node,
        &primary,
        "GRANT SELECT ON ALL TABLES IN SCHEMA store TO app",
    )
    .ok();
    let (name, _) = back_up(&node);
    assert_has(
        ns.condition("shop", "BackupReady", "BackupReady"),
        "needs a superuser",
    );
    assert_eq!(record_of(&node, &name)["needsSuperuser"], true);
    std::fs::write(
        node.claim("shop-backups")
            .join(&name)
            .with_extension("json"),
        "{",
    )
    .unwrap();

    ns.edit(
        "shop",
        database(json!({"dbname": "second", "restore": {"backup": name}})),
    );
    let_primary_see(&ns, &primary);
    restore(&node);
    wait_for_result(&ns, &format!("restored from {name}"));
    assert_eq!(node.sql(0, QUESTIONS[0]), "2|01.01.2026 09:00:00 JST");
    assert_eq!(
        answers(|it| node.try_sql(0, it), &["TABLE listed"]),
        ["denied"]
    );
    let of_the_visitor = answers(|it| as_superuser(&node, &primary, it), &QUESTIONS[5..]);
    assert_eq!(of_the_visitor, ["denied"; 7]);
    let notice = ns.wait_for_warning("NotRestored");
    for missing in [
        "\"store.counted\"",
        "\"store.how_many\"",
        "publication \"cdc\"",
        "set \"app.motto\"",
    ] {
        assert_has(&notice, missing);
    }
}

#[test]
fn an_owner_that_exists_gets_its_view_back_from_a_dump_with_no_record_and_another_locale_is_named()
{
    let (source, _reconciler) = shop(database(merged(
        json!({"dbname": "shop"}),
        backup(json!({"verify": false})),
    )));
    let source_node = Node::new(&source, "shop", 18);
    let primary = start_database(&source_node);
    fill_with_roles(&source_node, &primary);
    let (name, _) = back_up(&source_node);
    std::fs::remove_file(
        source_node
            .claim("shop-backups")
            .join(&name)
            .with_extension("json"),
    )
    .unwrap();
    drop(primary);

    let in_c = json!({"metadata": {"name": "settings"}, "data": {"LANG": "C"}});
    let (ns, _reconciler) = shop(database(
        json!({"configmap": in_c, "restore": {"backup": name, "claim": "copied"}}),
    ));
    let node = Node::new(&ns, "shop", 18);
    copy_backups(&source_node, &node);
    let _primary = start_database(&node);
    node.sql(0, OF_THE_ADMIN.split("\\set").next().unwrap());
    restore(&node);
    assert_has(
        ns.wait_for_warning("NotRestored"),
        r#"the locale was "en_US.utf8" and is "C""#,
    );
    assert_eq!(answers(|it| node.try_sql(0, it), &QUESTIONS[7..]), ["1"; 5]);
}

#[test]
fn a_policy_goes_on_restricting_a_role_whose_membership_is_missing() {
    let (ns, _reconciler) = shop(database(merged(
        json!({"superuser": false}),
        backup(json!({"verify": false})),
    )));
    let node = Node::new(&ns, "shop", 18);
    let primary = start_database(&node);
    as_superuser(
        &node,
        &primary,
        "CREATE ROLE bob; CREATE ROLE team ROLE bob; CREATE ROLE interns ROLE team",
    )
    .ok();
    node.sql(
        0,
        "CREATE TABLE rows AS SELECT generate_series(1, 2) AS n;
        ALTER TABLE rows ENABLE ROW LEVEL SECURITY; GRANT SELECT ON rows TO bob;
        CREATE POLICY anyone ON rows USING (true);
        CREATE POLICY first ON rows AS RESTRICTIVE FOR SELECT TO interns USING (n = 1)",
    );
    back_up(&node);
    as_superuser(&node, &primary, "REVOKE team FROM bob").ok();

    ns.edit("shop", database(json!({"dbname": "second", "restore": {}})));
    let_primary_see(&ns, &primary);
    restore(&node);
    assert_has(
        ns.wait_for_warning("NotRestored"),
        "a membership is missing for \"bob\",",
    );
    assert_eq!(
        as_superuser(&node, &primary, &format!("SET ROLE bob; {ROWS}"))
            .ok()
            .trim(),
        "1"
    );
}
