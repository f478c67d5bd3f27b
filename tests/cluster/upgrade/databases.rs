//! Databases that a release started, on real PostgreSQL.

use super::*;
use crate::support::postgres::{Node, Pod};

const ROWS: &str = "SELECT count(*) FROM rows";

/// The Application `shop` as the release left it, so its pods start with that release's scripts.
fn released_shop(release: &Release) -> Ns<'static> {
    let mut objects = release.objects();
    objects.retain(|object| {
        let family = &object["metadata"]["labels"]["app.kubernetes.io/instance"];
        name_of(object) == "shop" || family == "shop"
    });
    let ns = Ns::on(&BARE);
    load(&ns, &objects);
    assert_eq!(stored_scripts(&ns), release.scripts());
    ns
}

/// With the data that the release made, which today's scripts would not replace by an empty database.
fn node_with_data<'a>(ns: &'a Ns<'a>) -> Node<'a> {
    let node = Node::new(ns, "shop", 18);
    node.start(0).stop();
    node
}

/// Pods that start from now on run today's scripts, under the released pod template.
fn upgrade(ns: &Ns) {
    let template = ns.template("statefulsets/shop-statefulset");
    ns.once();
    assert_eq!(stored_scripts(ns), todays_scripts());
    assert_eq!(ns.template("statefulsets/shop-statefulset"), template);
}

#[test]
fn a_released_database_gets_todays_template_only_with_an_edit_that_rolls_it() {
    const DB: &str = "statefulsets/shop-statefulset";
    for release in Release::all() {
        let ns = released_shop(&release);
        let released = ns.template(DB);
        let node = Node::new(&ns, "shop", 18);
        let (primary, standby) = (node.start(0), node.start(1));
        replicate_a_row(&node, 1);
        upgrade(&ns);

        let path = ns.path("applications/shop/status");
        let mut application = ns.get("applications/shop");
        application["status"] = json!({});
        ns.plane.ok("PUT", &path, &application);
        upgrade(&ns);
        ns.patch(DB, json!({"spec": pod_spec(json!({"hostname": "drift"}))}));
        ns.once();
        assert_eq!(ns.template(DB), released);

        ns.edit("shop", database(json!({"nodeSelector": {"disk": "new"}})));
        ns.once();
        let rolled = ns.template(DB);
        let annotations = &rolled["metadata"]["annotations"];
        assert_eq!(annotations["example.delivion.de/revision"], "3");
        assert!(ns.first_container(DB)["livenessProbe"].is_null());
        let image = "/spec/containers/0/image";
        assert_eq!(rolled.pointer(image), released.pointer(image));

        standby.stop();
        let standby = node.start(1);
        replicate_a_row(&node, 2);
        primary.stop();
        let _primary = node.start(0);
        replicate_a_row(&node, 3);
        assert_kept_its_copy(&standby);
    }
}

/// Pods that start from now on run the release's scripts, as on a node whose kubelet lags.
fn downgrade(ns: &Ns, release: &Release) {
    let patch = json!({"data": release.scripts()});
    ns.patch("configmaps/shop-scripts", patch);
}

/// Adds a row on the primary, and waits until the standby has `total` of them.
#[track_caller]
fn replicate_a_row(node: &Node, total: u32) {
    node.sql(0, "CREATE TABLE IF NOT EXISTS rows (n int)");
    node.sql(0, "INSERT INTO rows VALUES (1)");
    node.wait_sql(1, ROWS, &total.to_string());
}

#[track_caller]
fn assert_kept_its_copy(standby: &Pod) {
    let log = standby.process.log();
    assert!(!log.contains("cloning"), "{log}");
}

#[test]
fn released_volumes_start_under_todays_scripts() {
    for release in Release::all() {
        let ns = released_shop(&release);
        let node = Node::new(&ns, "shop", 18);
        let (primary, standby) = (node.start(0), node.start(1));
        replicate_a_row(&node, 1);
        standby.stop();
        primary.stop();

        upgrade(&ns);
        let (_primary, standby) = (node.start(0), node.start(1));
        replicate_a_row(&node, 2);
        assert_kept_its_copy(&standby);
    }
}

#[test]
fn todays_standby_follows_a_released_primary() {
    for release in Release::all() {
        let ns = released_shop(&release);
        let node = Node::new(&ns, "shop", 18);
        let primary = node.start(0);
        upgrade(&ns);
        let standby = node.start(1);
        replicate_a_row(&node, 1);

        // The restart opens an epoch, which the standby has to read and agree to.
        downgrade(&ns, &release);
        primary.stop();
        let _primary = node.start(0);
        replicate_a_row(&node, 2);
        assert_eq!(standby.process.log().matches("cloning").count(), 1);
    }
}

#[test]
fn a_released_standby_follows_todays_primary() {
    for release in Release::all() {
        let ns = released_shop(&release);
        let node = node_with_data(&ns);
        let standby = node.spawn(1);
        upgrade(&ns);
        let primary = node.start(0);
        let standby = standby.ready();
        replicate_a_row(&node, 1);

        primary.stop();
        let _primary = node.start(0);
        replicate_a_row(&node, 2);
        assert_eq!(standby.process.log().matches("cloning").count(), 1);
    }
}

/// The kubelet updates the mounted scripts of a running pod, and each probe reads them afresh.
#[test]
fn todays_probes_work_beside_a_released_start_script() {
    for release in Release::all() {
        let ns = released_shop(&release);
        let node = Node::new(&ns, "shop", 18);
        let (primary, standby) = (node.start(0), node.start(1));
        upgrade(&ns);
        for pod in [&primary, &standby] {
            pod.refresh_scripts();
            pod.probe("/readinessProbe").ok();
            pod.probe("/livenessProbe").ok();
        }
        let frozen = primary.freeze();
        primary.probe("/livenessProbe").ok();
        crate::support::postgres::thaw(frozen);
        replicate_a_row(&node, 1);

        // The old script leaves its reason for refusing an empty primary where the probe looks.
        primary.stop();
        fs::remove_dir_all(node.volume(0)).unwrap();
        let mut refusing = node.spawn(0);
        assert_eq!(
            refusing.process.exit_code(),
            Some(1),
            "the upgrade has armed the guard"
        );
        ns.patch(
            "configmaps/shop-scripts",
            json!({"data": {"used-databases": null}}),
        );
        let _primary = node.start(0);
        standby.process.wait_log("may hold the last copy");
        wait("the probe to say why", || {
            let probe = standby.probe("/readinessProbe");
            probe.code == 1 && probe.out.contains("may hold the last copy")
        });
        standby.probe("/livenessProbe").ok();
    }
}
