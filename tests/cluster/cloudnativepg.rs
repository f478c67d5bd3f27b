//! The provider CloudNativePG. Its kinds have loose CRDs here, and the tests play its operator.

use std::sync::{Arc, Mutex};

use crate::backups::backup;
use crate::support::server::Server;
use crate::support::webhook::{self, Verdict};
use crate::support::*;

in_both_modes!(its_webhook_and_its_status_cause_no_writes);

const APP: &str = "deployments/shop-deployment";
pub const CLUSTER: &str = "clusters/shop-db";
const HEALTHY: &str = "Cluster in healthy state";

pub fn on_cluster(spec: Value) -> Value {
    database(merged(spec, json!({"provider": "CloudNativePG"})))
}

pub fn namespace(plane: &'static Plane) -> Ns<'static> {
    plane.serve_cloud_native_pg();
    Ns::on(plane)
}

fn shop(spec: Value) -> Ns<'static> {
    let ns = namespace(&BARE);
    ns.app("shop", on_cluster(spec));
    ns.once();
    ns
}

/// Adds defaults as the real one does, within our fields and beside them. Its default image is
/// whatever the returned value holds.
fn defaulting_webhook(ns: &Ns) -> (Server, Arc<Mutex<&'static str>>) {
    let image = Arc::new(Mutex::new("postgresql:18.4"));
    let default_image = image.clone();
    let server = webhook::install(ns, "clusters", move |cluster| {
        let mut defaults = json!({
            "postgresUID": 26,
            "affinity": {"podAntiAffinityType": "preferred"},
            "storage": {"resizeInUseVolumes": true},
            "postgresql": {"parameters": {"wal_level": "logical", "archive_mode": "on"}},
            "bootstrap": {"initdb": {"encoding": "UTF8"}},
        });
        if cluster["spec"]["imageCatalogRef"].is_null() {
            defaults["imageName"] = json!(*default_image.lock().unwrap());
        }
        let mut spec = merged(defaults, cluster["spec"].clone());
        for role in spec["managed"]["roles"].as_array_mut().unwrap() {
            role["connectionLimit"] = json!(-1);
        }
        Verdict::Patch(json!([{"op": "replace", "path": "/spec", "value": spec}]))
    });
    (server, image)
}

/// Reports the Cluster as healthy, and its login and its database as applied.
pub fn operate(ns: &Ns) {
    let spec = ns.get(CLUSTER)["spec"].take();
    let mut passwords = json!({});
    for role in items(&spec["managed"]["roles"]) {
        if let Some(name) = role["passwordSecret"]["name"].as_str() {
            let version = ns.get(&format!("secrets/{name}"))["metadata"]["resourceVersion"].take();
            passwords[text(&role["name"])] = json!({"resourceVersion": version});
        }
    }
    let status = json!({
        "phase": HEALTHY,
        "instances": spec["instances"],
        "readyInstances": spec["instances"],
        "currentPrimary": "shop-db-1",
        "managedRolesStatus": {"passwordStatus": passwords},
    });
    report(ns, CLUSTER, status);
    for database in ns.list("databases") {
        let metadata = &database["metadata"];
        let status = json!({"applied": true, "observedGeneration": metadata["generation"]});
        report(
            ns,
            &format!("databases/{}", text(&metadata["name"])),
            status,
        );
    }
}

fn report(ns: &Ns, object: &str, status: Value) {
    ns.patch(&format!("{object}/status"), json!({"status": status}));
}

fn only_database(ns: &Ns) -> Value {
    let mut databases = ns.list("databases");
    assert_eq!(databases.len(), 1);
    databases.remove(0)
}

fn hibernation(ns: &Ns) -> Value {
    ns.get(CLUSTER)["metadata"]["annotations"]["cnpg.io/hibernation"].take()
}

#[test]
fn each_field_is_mapped() {
    let resources = json!({"requests": {"memory": "1Gi"}});
    let tolerations = json!([{"key": "database", "operator": "Exists"}]);
    let reader = json!({"name": "reader"});
    let ns = shop(merged(
        login("login", "MARKER pass/word"),
        json!({
            "dbname": "orders",
            "clustersize": 3,
            "disksize": "20Gi",
            "storageClassName": "fast",
            "image": "postgresql:17.6",
            "resources": resources,
            "nodeSelector": {"disk": "fast"},
            "tolerations": tolerations,
            "imagePullSecrets": [{"name": "registry"}],
            "podSecurityContext": {"fsGroup": 26},
            "superuser": true,
            "extensions": ["pg_stat_statements", "pg_stat_statements"],
            "parameters": {"max_connections": 200, "shared_preload_libraries": "a, b"},
            "cloudNativePG": {
                "postgresql": {"synchronous": {"method": "any", "number": 1}},
                "managed": {"roles": [reader, {"name": "shop", "inRoles": ["reader"]}]},
            },
        }),
    ));
    let cluster = ns.get(CLUSTER);
    let secret = &cluster["spec"]["bootstrap"]["initdb"]["secret"];
    let role = json!({
        "name": "shop",
        "ensure": "present",
        "login": true,
        "superuser": true,
        "passwordSecret": secret,
        "inRoles": ["reader"],
    });
    let expected = json!({
        "instances": 3,
        "storage": {"size": "20Gi", "storageClass": "fast"},
        "imageName": "postgresql:17.6",
        "resources": resources,
        "affinity": {"nodeSelector": {"disk": "fast"}, "tolerations": tolerations},
        "imagePullSecrets": [{"name": "registry"}],
        "podSecurityContext": {"fsGroup": 26},
        "postgresql": {
            "parameters": {"client_connection_check_interval": "2s", "max_connections": "200", "pg_stat_statements.track": "top"},
            "shared_preload_libraries": ["a", "b"],
            "synchronous": {"method": "any", "number": 1},
        },
        "managed": {"roles": [role, reader]},
        "bootstrap": {"initdb": {
            "database": "orders", "owner": "shop", "secret": secret,
            "localeCollate": "en_US.utf8", "localeCType": "en_US.utf8",
        }},
    });
    assert_eq!(cluster["spec"], expected);
    assert!(cluster["metadata"]["ownerReferences"].is_null());
    assert_no_marker(&cluster.to_string());
    let expected = json!({
        "cluster": {"name": "shop-db"},
        "name": "orders",
        "owner": "shop",
        "ensure": "present",
        "databaseReclaimPolicy": "retain",
        "extensions": [
            {"name": "plpgsql", "ensure": "present"},
            {"name": "pg_stat_statements", "ensure": "present"},
        ],
    });
    let database = only_database(&ns);
    assert_eq!(database["spec"], expected);
    assert_eq!(
        database["metadata"]["ownerReferences"][0]["blockOwnerDeletion"],
        false
    );

    let name = text(&secret["name"]);
    let stored = ns.get(&format!("secrets/{name}"));
    assert_eq!(stored["type"], "kubernetes.io/basic-auth");
    assert_eq!(stored["metadata"]["labels"]["cnpg.io/reload"], "true");
    assert_eq!(
        json!(ns.secret(&name)),
        json!({"username": "shop", "password": "MARKER pass/word"})
    );
    assert!(!ns.has("statefulsets/shop-statefulset"));
}

#[test]
fn pods_verify_the_server_and_never_get_the_authoritys_key() {
    let ns = shop(merged(
        json!({"image": "postgresql:18.4"}),
        backup(json!({})),
    ));
    let connection = ns.secret("shop-connection");
    let certificate = "/database-authority/ca.crt";
    let url = format!(
        "postgresql://app:{}@shop-db-rw:5432/app?sslmode=verify-full&sslrootcert={certificate}",
        connection["PGPASSWORD"]
    );
    assert_eq!(connection["DATABASE_URL"], url);
    assert_eq!(connection["PGSSLMODE"], "verify-full");
    assert_eq!(connection["PGSSLROOTCERT"], certificate);

    let backup =
        ns.get("cronjobs/shop-backup")["spec"]["jobTemplate"]["spec"]["template"]["spec"].take();
    assert_eq!(backup["securityContext"]["runAsUser"], 26);
    assert_eq!(backup["initContainers"][0]["image"], "postgresql:18.4");
    let app = ns.template(APP)["spec"].take();
    for (pod, clients) in [(app, "containers"), (backup, "initContainers")] {
        let mut volumes = items(&pod["volumes"]).iter();
        let volume = volumes
            .find(|it| it["secret"]["secretName"] == "shop-db-ca")
            .unwrap();
        assert_eq!(
            volume["secret"]["items"],
            json!([{"key": "ca.crt", "path": "ca.crt"}])
        );
        let mount =
            json!({"name": volume["name"], "mountPath": "/database-authority", "readOnly": true});
        assert!(items(&pod[clients][0]["volumeMounts"]).contains(&mount));
    }
}

#[test]
fn what_has_no_mapping_is_refused_by_name() {
    let ns = namespace(&BARE);
    let key = |name: &str, value: &str| json!({"secret": {"metadata": {"name": "login"}, "stringData": {name: value}}});
    let cases = [
        (
            key("POSTGRES_USER", "postgres"),
            "POSTGRES_USER is reserved",
        ),
        (key("POSTGRES_PASSWORD", "MARKER\n"), "white space"),
        (
            key("POSTGRES_PASSWORD", "SCRAM-SHA-256$MARKER"),
            "taken for a hash",
        ),
        (
            key("POSTGRES_INITDB_ARGS", "--locale=C"),
            "cloudNativePG.bootstrap.initdb",
        ),
        (
            json!({"cloudNativePG": {"a/0": 1}}),
            "no field of a Cluster",
        ),
        (
            json!({"cloudNativePG": {"bootstrap": {"recovery": {"owner": "a"}}}}),
            "recovery.owner follows from",
        ),
        (json!({"dbname": "postgres"}), "choose another dbname"),
        (json!({"image": "postgres:18"}), "image: the official image"),
        (
            json!({"cloudNativePG": {"storage": "big"}}),
            "cloudNativePG.storage must be a map",
        ),
    ];
    for (index, (spec, _)) in cases.iter().enumerate() {
        ns.app(&format!("case-{index}"), on_cluster(spec.clone()));
    }
    ns.run(&["--once"]).exits(1);
    for (index, (_, cause)) in cases.iter().enumerate() {
        let message = ns.condition(&format!("case-{index}"), "Synced", "InvalidSpec");
        assert_has(&message, cause);
        assert_no_marker(&message);
    }
    assert_eq!(ns.list("clusters").len(), 0);
    ns.assert_refused_everywhere(
        database(json!({"cloudNativePG": {"instances": 1}})),
        "needs provider",
    );
}

#[test]
fn what_would_endanger_the_data_stays_as_it_is() {
    let ns = namespace(&BARE);
    let (_webhook, default_image) = defaulting_webhook(&ns);
    ns.app("shop", on_cluster(json!({"disksize": "5Gi"})));
    ns.once();
    *default_image.lock().unwrap() = "postgresql:19.0";
    let image = || ns.get(CLUSTER)["spec"]["imageName"].take();
    let edits = [
        (json!({"clustersize": 2}), "postgresql:18.4"),
        (json!({"image": "postgresql:18.6"}), "postgresql:18.6"),
        (json!({"image": null}), "postgresql:18.6"),
    ];
    for (edit, expected) in edits {
        ns.edit("shop", database(edit));
        ns.once();
        assert_eq!(image(), expected);
    }

    let before = ns.get(CLUSTER)["spec"].take();
    let overriding = |spec: Value| json!({"cloudNativePG": spec});
    let cases = [
        (json!({"image": "postgresql:19.0"}), "is PostgreSQL 18's"),
        (
            overriding(json!({"imageName": "postgresql:19.0"})),
            "is PostgreSQL 18's",
        ),
        (
            overriding(json!({"imageCatalogRef": {"name": "all", "major": 19}})),
            "is PostgreSQL 18's",
        ),
        (json!({"disksize": "1Gi"}), "cannot shrink"),
        (json!({"storageClassName": "fast"}), "another storage class"),
        (
            overriding(json!({"bootstrap": {"recovery": {"source": "old"}}})),
            "only when the Cluster is made",
        ),
    ];
    let undone =
        json!({"image": null, "cloudNativePG": null, "disksize": "5Gi", "storageClassName": null});
    for (edit, cause) in cases {
        ns.edit("shop", database(undone.clone()));
        ns.edit("shop", database(edit));
        ns.run(&["--once"]).exits(1);
        assert_has(
            ns.condition("shop", "DatabaseReady", "ChangeRefused"),
            cause,
        );
        assert_eq!(ns.get(CLUSTER)["spec"], before);
    }
}

fn its_webhook_and_its_status_cause_no_writes(mode: Mode) {
    let ns = namespace(&BARE);
    let _webhook = defaulting_webhook(&ns);
    let settings = json!({"clustersize": 2, "parameters": {"work_mem": "8MB"}});
    ns.app("shop", on_cluster(merged(settings, backup(json!({})))));
    let reconciler = ns.start(mode, &[]);
    assert_has(
        ns.condition("shop", "DatabaseReady", "Progressing"),
        "check that its operator runs",
    );
    operate(&ns);
    let healthy = format!("{HEALTHY}; 2 of 2 instances are ready, and the primary is shop-db-1");
    assert_eq!(
        ns.condition("shop", "DatabaseReady", "DatabaseReady"),
        healthy
    );
    assert_has(
        ns.run(&["status", "shop"]).ok(),
        &format!("Cluster shop-db: {HEALTHY}"),
    );
    ns.assert_idle(&reconciler);

    for timeline in 2..6 {
        report(&ns, CLUSTER, json!({"timelineID": timeline}));
        reconciler.ticks(1);
    }
    assert!(!ns.requests().iter().any(Request::is_write));

    // A failover changes the status, and nothing that a pod has.
    report(
        &ns,
        CLUSTER,
        json!({"phase": "Failing over", "readyInstances": 1, "currentPrimary": "shop-db-2"}),
    );
    let failover = ns.condition("shop", "DatabaseReady", "Progressing");
    assert_has(
        failover,
        "Failing over; 1 of 2 instances are ready, and the primary is shop-db-2",
    );
    assert_eq!(ns.actions(), [""; 0]);

    let work_mem =
        |value: &str| json!({"spec": {"postgresql": {"parameters": {"work_mem": value}}}});
    ns.patch(CLUSTER, work_mem("1MB"));
    wait("the repair", || {
        let cluster = ns.get(CLUSTER);
        merged(cluster.clone(), work_mem("8MB")) == cluster
    });
}

#[test]
fn a_migration_waits_for_the_login_and_the_extensions() {
    let ns = namespace(&BARE);
    let migrate = json!({"migrate": {"command": ["migrate"]}});
    ns.app("shop", merged(migrate, on_cluster(login("login", "first"))));
    let assert_waits = |cause: &str| {
        ns.once();
        ns.condition("shop", "Migrated", "Waiting");
        assert_has(ns.condition("shop", "DatabaseReady", "Progressing"), cause);
    };
    assert_waits("its operator runs");
    operate(&ns);
    ns.edit("shop", database(login("login", "second")));
    assert_waits("has not applied the password");
    operate(&ns);
    ns.edit("shop", database(json!({"extensions": ["vector"]})));
    assert_waits("its extensions yet");
    let database = format!(
        "databases/{}",
        text(&only_database(&ns)["metadata"]["name"])
    );
    let failed = json!([{"name": "vector", "applied": false, "message": "MARKER"}]);
    report(
        &ns,
        &database,
        json!({"applied": false, "message": "MARKER", "extensions": failed}),
    );
    assert_waits("cannot make the extensions vector; `kubectl describe");
    assert_no_marker(&ns.get("applications/shop")["status"].to_string());
    operate(&ns);
    ns.once();
    ns.condition("shop", "Migrated", "Running");
}

#[test]
fn a_new_user_joins_the_old_one_and_a_new_name_is_another_database() {
    let ns = shop(json!({"superuser": true}));
    let bootstrap = ns.get(CLUSTER)["spec"]["bootstrap"].take();
    let named = json!({"dbname": "shop"});
    ns.edit(
        "shop",
        database(merged(named, login("login", "a-password"))),
    );
    ns.once();
    let spec = ns.get(CLUSTER)["spec"].take();
    let roles = &spec["managed"]["roles"];
    assert_eq!(
        roles[0],
        json!({"name": "app", "ensure": "present", "login": true})
    );
    assert_eq!(roles[1]["name"], "shop");
    assert_eq!(roles[1]["inRoles"], json!(["app"]));
    assert_eq!(spec["bootstrap"], bootstrap);
    // The first start reads this Secret. Afterwards, the operator does without it.
    let first_login = format!("secrets/{}", text(&bootstrap["initdb"]["secret"]["name"]));
    assert!(ns.has(&first_login));
    operate(&ns);
    ns.once();
    assert!(!ns.has(&first_login));
    assert_eq!(only_database(&ns)["spec"]["name"], "shop");
}

#[test]
fn only_deleting_the_application_under_delete_deletes_the_cluster() {
    let ns = namespace(&FULL);
    let spec = on_cluster(json!({"clustersize": 2}));
    let file = ns.file("shop.json", application("shop", spec.clone()).to_string());
    let plan = ns.run(&["--dry-run", "-f", file.to_str().unwrap()]).ok();
    assert_has(
        plan,
        "deleting the Application will leave Cluster shop-db running",
    );
    ns.app("shop", spec.clone());
    ns.once();
    let uid = ns.uid(CLUSTER);
    let assert_kept = |state: &str| {
        ns.run(&["--once"]);
        let cluster = ns.get(CLUSTER);
        assert_eq!(cluster["metadata"]["uid"], uid);
        assert!(cluster["metadata"]["deletionTimestamp"].is_null());
        assert_eq!(cluster["spec"]["instances"], 2);
        assert_eq!(hibernation(&ns), state);
    };

    let edits = [
        (
            database(json!({"deletionPolicy": "Delete", "clustersize": 0})),
            "on",
        ),
        (database(json!({"clustersize": 2})), "off"),
        (json!({"database": {"enable": false}}), "on"),
        (json!({"database": {"enable": true}}), "off"),
        (database(json!({"provider": "Builtin"})), "off"),
        (json!({"database": null}), "on"),
        (spec.clone(), "off"),
    ];
    for (edit, state) in edits {
        ns.edit("shop", edit);
        assert_kept(state);
    }
    ns.delete("applications/shop");
    ns.wait_gone(APP);
    assert_kept("off");

    // A namesake takes it back, but not for the other provider.
    ns.app("shop", database(json!({})));
    assert_kept("off");
    assert_has(
        ns.condition("shop", "DatabaseReady", "ChangeRefused"),
        "set provider to CloudNativePG",
    );
    assert!(!ns.has("statefulsets/shop-statefulset"));
    let deleting = merged(spec, database(json!({"deletionPolicy": "Delete"})));
    ns.edit("shop", deleting.clone());
    assert_kept("off");
    ns.synced("shop");

    ns.delete("applications/shop?propagationPolicy=Orphan");
    wait("the orphaning", || {
        assert_kept("off");
        !ns.has("applications/shop")
    });
    ns.app("shop", deleting);
    assert_kept("off");
    ns.delete("applications/shop");
    assert_has(ns.run(&["--dry-run"]).ok(), "this destroys the database");
    ns.once();
    assert!(!ns.has(CLUSTER) && !ns.has("applications/shop"));
}

#[test]
fn a_namesake_waits_for_the_operator_to_release_the_earlier_database() {
    let ns = shop(json!({"clustersize": 0}));
    let name = text(&only_database(&ns)["metadata"]["name"]);
    let set_finalizers = |finalizers: Value| {
        ns.patch(
            &format!("databases/{name}"),
            json!({"metadata": {"finalizers": finalizers}}),
        );
    };
    set_finalizers(json!(["cnpg.io/deleteDatabase"]));
    ns.delete("applications/shop");
    let app = ns.app("shop", on_cluster(json!({})));
    ns.once();
    assert_eq!(hibernation(&ns), "off");
    ns.condition("shop", "DatabaseReady", "Progressing");

    set_finalizers(Value::Null);
    ns.once();
    let owner = &only_database(&ns)["metadata"]["ownerReferences"][0];
    assert_eq!(owner["uid"], app["metadata"]["uid"]);
}

#[test]
fn the_built_in_databases_claims_keep_the_provider_from_changing() {
    let ns = namespace(&BARE);
    ns.app("shop", database(json!({})));
    ns.claim("shop", 0, "growing");
    ns.once();
    let before = ns.children();
    ns.edit("shop", on_cluster(json!({})));
    ns.run(&["--once"]).exits(1);
    assert_has(
        ns.condition("shop", "DatabaseReady", "ChangeRefused"),
        "set provider to Builtin",
    );
    assert_eq!(ns.children(), before);
}

#[test]
fn someone_elses_cluster_is_a_conflict() {
    let ns = namespace(&BARE);
    let theirs = json!({"apiVersion": "postgresql.cnpg.io/v1", "kind": "Cluster", "metadata": {"name": "shop-db"}, "spec": {"instances": 3}});
    let theirs = ns.create("clusters", theirs);
    ns.app("shop", on_cluster(json!({"deletionPolicy": "Delete"})));
    ns.run(&["--once"]).exits(1);
    assert_has(
        ns.condition("shop", "Synced", "Conflict"),
        "Cluster shop-db",
    );
    assert!(!ns.has(APP) && ns.list("databases").is_empty());
    ns.edit("shop", json!({"database": {"enable": false}}));
    ns.once();
    ns.delete("applications/shop");
    ns.once();
    assert_eq!(ns.get(CLUSTER), theirs);
}

#[test]
fn without_the_crd_it_says_how_to_install_it_and_heals() {
    let plane = Plane::start("");
    let ns = Ns::on(&plane);
    ns.app("shop", on_cluster(json!({})));
    ns.app("other", database(json!({})));
    let _reconciler = ns.start(Mode::Watch, &[]);
    assert_has(
        ns.condition("shop", "Synced", "MissingKind"),
        "install CloudNativePG",
    );
    ns.synced("other");
    assert!(!ns.has(APP));
    plane.serve_cloud_native_pg();
    ns.synced("shop");
    assert!(ns.has(CLUSTER) && ns.has(APP));
}

#[test]
fn the_documented_specs_are_carried_out() {
    let ns = namespace(&BARE);
    for name in ["provider", "archiving", "move"] {
        let spec = documented("docs/cloudnativepg.md", name).replace("production", &ns.name);
        ns.app(name, serde_saphyr::from_str(&spec).unwrap());
    }
    ns.once();
    assert_eq!(ns.get("clusters/provider-db")["spec"]["instances"], 3);
    assert_eq!(
        ns.get("clusters/archiving-db")["spec"]["plugins"][0]["isWALArchiver"],
        true
    );
    assert_has(
        ns.condition("move", "DatabaseReady", "Restoring"),
        "waits for the database",
    );
}

#[test]
fn a_renewed_authority_rolls_the_pods_once_even_under_a_failed_release() {
    const WORKER: &str = "deployments/shop-worker-mail";
    let ns = shop(json!({}));
    ns.edit("shop", json!({"workers": [{"name": "mail"}]}));
    operate(&ns);
    ns.once();
    let templates_once_it_expires = |time: &str| {
        report(
            &ns,
            CLUSTER,
            json!({"certificates": {"expirations": {"shop-db-ca": time}}}),
        );
        ns.run(&["--once"]);
        [APP, WORKER].map(|it| ns.template(it))
    };
    let first = [APP, WORKER].map(|it| ns.template(it));
    assert_eq!(templates_once_it_expires("March"), first);
    let second = templates_once_it_expires("June");
    assert!(second[0] != first[0] && second[1] != first[1]);
    assert_eq!(templates_once_it_expires("June"), second);

    ns.edit(
        "shop",
        merged(image("web:2"), json!({"migrate": {"command": ["migrate"]}})),
    );
    ns.once();
    ns.end_job("jobs/shop-migrate", 1);
    let job = ns.uid("jobs/shop-migrate");
    let third = templates_once_it_expires("September");
    assert!(third[0] != second[0] && third[0]["spec"] == second[0]["spec"]);
    assert_eq!(ns.uid("jobs/shop-migrate"), job);
}

#[test]
fn a_blocked_drain_an_old_operator_and_a_phase_that_needs_a_person_are_said() {
    let ns = shop(json!({}));
    let notices = || {
        ns.once();
        let status = ns.get("applications/shop")["status"].take();
        Vec::from_iter(
            items(&status["notices"])
                .iter()
                .map(|it| text(&it["reason"])),
        )
    };
    assert_eq!(notices(), ["BlocksDrain"]);
    ns.edit(
        "shop",
        on_cluster(json!({"cloudNativePG": {"enablePDB": false}})),
    );
    operate(&ns);
    let made_by = |version: &str| json!({"metadata": {"name": "shop-db-rw", "annotations": {"cnpg.io/operatorVersion": version}}});
    ns.create(
        "services",
        merged(made_by("1.9.2"), json!({"spec": {"clusterIP": "None"}})),
    );
    assert_eq!(notices(), ["OldOperator"]);
    ns.patch("services/shop-db-rw", made_by("1.30.0"));
    assert!(notices().is_empty());

    let phase = "Cluster is unrecoverable and needs manual intervention";
    report(&ns, CLUSTER, json!({"phase": phase}));
    ns.run(&["--once"]);
    assert_has(ns.condition("shop", "Stalled", "NeedsAttention"), phase);
    report(&ns, CLUSTER, json!({"phase": "Not enough disk space"}));
    ns.run(&["--once"]);
    assert_has(
        ns.condition("shop", "Stalled", "NeedsAttention"),
        "raise disksize",
    );
}
