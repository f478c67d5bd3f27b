//! A managed database: it takes only TLS, and its login is no superuser and creates no databases.

use std::collections::BTreeMap;
use std::fs;

use super::*;
use crate::support::certificates::{Identity, for_host};

const PASSWORD: &str = "MARKER/p@ss";

struct Managed<'a> {
    node: &'a Node<'a>,
    authority: Identity,
    socket: BTreeMap<String, String>,
    server: Process,
}

impl<'a> Managed<'a> {
    fn start(node: &'a Node<'a>) -> Self {
        let dir = node.claim("managed");
        let variables = [
            ("PGDATA", dir.join("data")),
            ("PGHOST", dir.clone()),
            ("PGUSER", "postgres".into()),
        ];
        let socket = BTreeMap::from(
            variables.map(|(name, value)| (name.into(), value.display().to_string())),
        );
        let command = |program: &str| node.command(program, &socket);
        run(command("initdb").args(["-U", "postgres", "--no-sync"]), b"").ok();

        let authority = Identity::authority();
        let identity = authority.issue(for_host(&node.address(0)));
        fs::write(
            dir.join("data/pg_hba.conf"),
            "local all all trust\nhostssl all all all scram-sha-256\n",
        )
        .unwrap();
        fs::write(dir.join("data/server.crt"), identity.pem()).unwrap();
        let key = identity.key.serialize_pem();
        run(
            command("sh").args(["-c", "umask 077; cat >$PGDATA/server.key"]),
            key.as_bytes(),
        )
        .ok();
        let server = Process::spawn(
            command("postgres")
                .args(["-l", "-F", "-h", &node.address(0), "-k"])
                .arg(&dir),
        );
        wait("the server", || {
            run(command("pg_isready").arg("-q"), b"").code == 0
        });

        let managed = Self {
            node,
            authority,
            socket,
            server,
        };
        managed.admin(&format!(
            "CREATE ROLE shop LOGIN PASSWORD '{PASSWORD}';
            CREATE DATABASE first OWNER shop; CREATE DATABASE second OWNER shop;
            \\c first
            REVOKE ALL ON FUNCTION pg_control_system FROM PUBLIC"
        ));
        managed
    }

    fn admin(&self, sql: &str) -> String {
        let mut psql = self.node.command("psql", &self.socket);
        run(
            psql.args(["-XAtq", "-v", "ON_ERROR_STOP=1"]),
            sql.as_bytes(),
        )
        .ok()
        .trim()
        .into()
    }

    fn secret(&self, database: &str) -> Value {
        let url = format!(
            "postgres://shop:MARKER%2Fp%40ss@{}/{database}\n",
            self.node.address(0)
        );
        json!({"metadata": {"name": "managed"}, "stringData": {"DATABASE_URL": url, "ca.crt": self.authority.pem()}})
    }
}

impl Drop for Managed<'_> {
    fn drop(&mut self) {
        self.server.signal(rustix::process::Signal::QUIT);
        let _ = self.server.child.wait();
    }
}

fn documented_spec() -> Value {
    serde_saphyr::from_str(&documented("docs/external-database.md", "external")).unwrap()
}

#[test]
fn it_is_backed_up_and_restored_and_the_app_never_lands_on_an_empty_one() {
    let (ns, reconciler) = shop(documented_spec());
    let node = Node::new(&ns, "shop", 18);
    let managed = Managed::start(&node);
    assert_has(
        ns.condition("shop", "DatabaseReady", "MissingReference"),
        "Secret managed",
    );
    ns.create("secrets", managed.secret("first"));
    start_app(&ns);
    assert_eq!(node.app_env()["PGSSLMODE"], "verify-full");
    managed.admin(
        "CREATE ROLE visitor; ALTER ROLE shop BYPASSRLS;
        \\c first shop
        CREATE TABLE guarded AS SELECT 'a' AS tenant;
        ALTER TABLE guarded ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        CREATE POLICY own ON guarded TO visitor, shop USING (tenant = current_setting('app.tenant'));
        CREATE MATERIALIZED VIEW counted AS SELECT count(*) FROM guarded",
    );
    let everything =
        "SELECT ARRAY(SELECT rolname FROM pg_roles), ARRAY(SELECT datname FROM pg_database)";
    let before = managed.admin(everything);
    managed.admin("\\c first shop\nCREATE TABLE rows AS SELECT 'müller' AS name; ALTER DATABASE first SET timezone = 'Asia/Tokyo'");
    let (name, _) = back_up(&node);
    assert_eq!(record_of(&node, &name)["verified"], true);
    assert!(record_of(&node, &name)["usedSince"].is_string());
    ns.assert_idle(&reconciler);

    let app = ns.template(APP);
    ns.patch("secrets/managed", managed.secret("second"));
    assert_has(
        ns.wait_for_warning("DataReplaced"),
        "another host or database",
    );
    node.run_job("restore-check");
    ns.condition("shop", "DatabaseReady", "DataLost");
    assert_eq!(
        (ns.template(APP), &*node.connection()["PGDATABASE"]),
        (app, "first")
    );

    ns.edit("shop", database(json!({"restore": {}})));
    restore(&node);
    wait_for_result(&ns, &format!("restored from {name}"));
    start_app(&ns);
    assert_eq!(node.app_env()["PGDATABASE"], "second");
    assert_eq!(
        managed.admin("\\c second shop\nSELECT name, current_setting('timezone') FROM rows"),
        "müller|Asia/Tokyo"
    );
    assert_eq!(managed.admin("\\c second shop\nTABLE counted"), "1");
    assert_eq!(managed.admin(everything), before);

    // Only the connection remembers the restore, and a second look does no harm.
    ns.kubectl(&["delete", "jobs", "--all"]).ok();
    ns.delete("secrets/shop-connection");
    assert_has(node.run_job("restore-check"), "has tables");
    wait_for_result(&ns, "skipped, because the database has tables");
    assert_no_marker(&reconciler.log());
    assert_no_marker(&ns.get("applications/shop")["status"].to_string());
}

#[test]
fn a_migration_is_rehearsed_on_a_copy_and_its_backup_has_the_rows_written_meanwhile() {
    let (ns, _reconciler) = shop(documented_spec());
    let node = Node::new(&ns, "shop", 18);
    let managed = Managed::start(&node);
    managed.admin("\\c first shop\nCREATE TABLE rows AS SELECT 'early' AS name");
    ns.create("secrets", managed.secret("first"));
    start_app(&ns);

    let migration = rehearsal::sql_migration("web:2", "DELETE FROM rows");
    ns.edit(
        "shop",
        merged(migration, json!({"migrate": {"rehearse": true}})),
    );
    let mut pod = node.job_pod("rehearsal");
    pod.run_next(&[]);
    managed.admin("\\c first shop\nINSERT INTO rows VALUES ('late')");
    assert_no_marker(&pod.finish());
    node.run_job("backup");
    assert_eq!(rehearsal::findings(&ns), ["Deletes rows 1 1"]);
    assert_eq!(managed.admin(&format!("\\c first shop\n{ROWS}")), "2");

    let backups = node.claim("shop-backups");
    let mut rows = node.command("pg_restore", &managed.socket);
    rows.arg("--file=-")
        .arg(backups.join(&files_in(&backups)[0]));
    assert_has(run(&mut rows, b"").ok(), "early\nlate\n");
}

#[test]
fn an_image_of_another_version_than_the_server_names_the_fix() {
    for (server, image) in [(15, 18), (18, 15)] {
        let (ns, _reconciler) = shop(documented_spec());
        let server_node = Node::new(&ns, "shop", server);
        let managed = Managed::start(&server_node);
        managed.admin("\\c first shop\nCREATE TABLE rows ()");
        ns.create("secrets", managed.secret("first"));
        ns.wait_for("cronjobs/shop-backup");
        let node = Node::new(&ns, "shop", image);
        assert_fails(
            &ns,
            try_backup(&node),
            &format!("image to postgres:{server}"),
        );
        assert_eq!(
            files_in(&node.claim("shop-backups")).len(),
            usize::from(image > server)
        );
    }
}
