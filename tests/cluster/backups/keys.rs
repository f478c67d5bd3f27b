//! The generated keys in backups and restores.

use super::*;

const SECRET: &str = "secrets/shop-generated";

fn with_key(backup_spec: Value) -> Value {
    let more = merged(json!({"verify": false}), backup_spec);
    merged(
        database(backup(more)),
        json!({"generatedSecrets": [{"name": "KEY"}]}),
    )
}

fn key(ns: &Ns) -> String {
    ns.secret("shop-generated")
        .remove("KEY")
        .unwrap_or_default()
}

fn set_key(ns: &Ns, value: &str) {
    ns.patch(SECRET, json!({"stringData": {"KEY": value}}));
}

fn keys_file(node: &Node, name: &str) -> String {
    std::fs::read_to_string(node.claim("shop-backups").join(name).with_extension("keys")).unwrap()
}

#[test]
fn a_backup_of_another_key_stops_no_app_and_the_messages_commands_bring_that_key_back() {
    let (ns, _reconciler) = shop(with_key(json!({"keys": "Include"})));
    let node = Node::new(&ns, "shop", 18);
    let primary = start_database(&node);
    node.sql(0, "CREATE TABLE rows AS SELECT 1");
    set_key(&ns, "MARKER-first");
    back_up(&node);
    set_key(&ns, "MARKER-second");

    ns.edit("shop", database(json!({"dbname": "back", "restore": {}})));
    let_primary_see(&ns, &primary);
    node.run_job("restore-check");
    let message = ns.condition("shop", "Synced", "KeyLost");
    assert_no_marker(&message);
    assert_eq!(
        (key(&ns).as_str(), ns.replicas(APP)),
        ("MARKER-second", json!(1))
    );

    ns.run_command_with("kubectl get", &message);
    ns.run_command_with("kubectl patch", &message);
    restore(&node);
    ns.condition("shop", "DatabaseReady", "DatabaseReady");
    assert_eq!(
        (key(&ns).as_str(), node.sql(0, ROWS).as_str()),
        ("MARKER-first", "1")
    );
}

#[test]
fn a_backup_that_omits_the_key_waits_for_it_unless_it_is_declined() {
    let (ns, _reconciler) = shop(with_key(json!({"keys": "Omit"})));
    let node = Node::new(&ns, "shop", 18);
    let _primary = start_database(&node);
    node.sql(0, "CREATE TABLE rows AS SELECT 1");
    let (name, _) = back_up(&node);
    assert!(keys_file(&node, &name).ends_with(" -\n"));

    for declines in [false, true] {
        let restore_spec =
            json!({"restore": {"claim": "copied", "from": format!("{}/shop", ns.name)}});
        let (copy, _reconciler) = shop(merged(
            with_key(json!({"keys": "Omit"})),
            database(restore_spec),
        ));
        let other = Node::new(&copy, "shop", 18);
        copy_backups(&node, &other);
        copy.edit("shop", json!({"replicas": 2}));
        let _primary = start_database(&other);
        other.run_job("restore-check");
        let message = copy.condition("shop", "Synced", "KeyLost");
        assert!(!copy.has(SECRET) && !copy.has(APP));
        if declines {
            copy.edit("shop", database(json!({"restore": {"newKeys": true}})));
        } else {
            copy.run_command_with("secret", &message.replace("VALUE", "mistyped"));
            other.run_job("restore-check");
            wait("the next refusal", || {
                copy.condition("shop", "Synced", "KeyLost")
                    .contains("kubectl patch")
            });
            copy.run_command_with(
                "secret",
                &copy
                    .condition("shop", "Synced", "KeyLost")
                    .replace("VALUE", &key(&ns)),
            );
        }
        restore(&other);
        copy.wait_for(APP);
        assert_eq!((key(&copy) != key(&ns), key(&copy).len()), (declines, 64));
        assert_eq!(other.sql(0, ROWS), "1");
    }
}

#[test]
fn keys_go_with_their_dump_and_no_backup_goes_while_a_key_is_lost() {
    let (ns, _reconciler) = shop(with_key(json!({"keys": "Include", "keep": 1})));
    let node = Node::new(&ns, "shop", 18);
    let _primary = start_database(&node);
    node.sql(0, "CREATE TABLE rows AS SELECT 1");
    back_up(&node);
    let (good, _) = back_up(&node);
    assert_eq!(
        files_in(&node.claim("shop-backups")),
        [good.clone(), good.replace(".dump", ".keys")]
    );
    let dump = &ns.get("cronjobs/shop-backup")["spec"]["jobTemplate"]["spec"]["template"]["spec"]["initContainers"]
        [0];
    assert_eq!(dump["name"], "dump");
    assert_lacks(dump.to_string().to_lowercase(), "keys");

    ns.delete(SECRET);
    ns.condition("shop", "Synced", "KeyLost");
    std::thread::sleep(std::time::Duration::from_secs(1));
    ns.kubectl(&["create", "job", "by-hand", "--from=cronjob/shop-backup"])
        .ok();
    node.run_job("backup");
    wait("the warning", || {
        ns.condition("shop", "BackupReady", "BackupReady")
            .contains("key is missing")
    });
    let files = files_in(&node.claim("shop-backups"));
    assert_eq!(files.len(), 4);
    assert_eq!(keys_file(&node, &files[2]), keys_file(&node, &good));
}
