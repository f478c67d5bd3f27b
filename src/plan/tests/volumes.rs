//! The app's volumes: their claims, their backups, and the restore of their files.

use serde_json::{Value, json};

use super::cluster::{Cluster, image};
use super::storage::awk;
use super::world::{World, container, database};
use crate::api::{ConditionType, NoticeReason, Reason};
use crate::objects::{Ref, Role, items, names};
use crate::plan::model::pod;

fn media(more: Value) -> Value {
    let mut volume = json!({"name": "media", "mountPath": "/data"});
    json_patch::merge(&mut volume, &more);
    json!({"volumes": [volume]})
}

fn claim() -> Ref {
    names::volume("shop", "media")
}

fn serving() -> Cluster {
    let mut spec = database(json!({"backup": {"schedule": "@daily"}}));
    json_patch::merge(&mut spec, &media(json!({})));
    Cluster::serving(spec)
}

fn last_step(cluster: &Cluster, workload: &Ref) -> Value {
    cluster.world.get(workload).pod_template()["spec"]["containers"][0].clone()
}

#[test]
fn every_pod_of_the_users_mounts_it_and_may_write_to_it() {
    let mut cluster = serving();
    cluster.ship(json!({"workers": [{"name": "mail"}], "cronJobs": [{"name": "report", "schedule": "@daily", "args": ["a"]}]}));
    for workload in [
        names::deployment("shop"),
        names::worker("shop", "mail"),
        names::cron_job("shop", "report"),
        names::migration("shop"),
    ] {
        assert_eq!(
            last_step(&cluster, &workload)["volumeMounts"],
            json!([{"name": "media", "mountPath": "/data"}])
        );
        assert_eq!(
            cluster.world.get(&workload).pod_template()["spec"]["securityContext"]["fsGroup"],
            999
        );
    }
    cluster.ship(json!({"template": {"spec": {"securityContext": {"fsGroup": 5}}}}));
    assert_eq!(
        cluster.world.get(&names::deployment("shop")).pod_template()["spec"]["securityContext"]["fsGroup"],
        5
    );
}

#[test]
fn a_claim_grows_and_every_other_change_is_refused_while_the_app_serves() {
    let mut cluster = serving();
    for bound in [claim(), names::backup_claim("shop")] {
        cluster
            .world
            .change(&bound, json!({"status": {"phase": "Bound"}}));
    }
    cluster.ship(media(json!({"size": "10Gi"})));
    let size = |cluster: &Cluster, claim: &Ref| {
        cluster
            .world
            .get(claim)
            .text("/spec/resources/requests/storage")
            .to_owned()
    };
    assert_eq!(
        [
            size(&cluster, &claim()),
            size(&cluster, &names::backup_claim("shop"))
        ],
        ["10Gi", "19Gi"]
    );
    for (change, fix) in [
        (json!({"size": "5Gi"}), "set spec.volumes[0].size to 10Gi"),
        (
            json!({"size": "10Gi", "storageClassName": "fast"}),
            "remove spec.volumes[0].storageClassName",
        ),
        (
            json!({"size": "10Gi", "accessMode": "ReadWriteMany"}),
            "remove spec.volumes[0].accessMode",
        ),
    ] {
        cluster.ship(media(change));
        cluster.assert_says(ConditionType::Synced, "ChangeRefused", fix);
        assert_eq!(cluster.images(), ["web:1"]);
        assert!(cluster.notices(NoticeReason::OneNode).contains("media"));
    }
}

#[test]
fn someone_elses_claim_and_pods_that_must_be_apart_get_no_pod() {
    let rule = json!({"labelSelector": {"matchLabels": {names::APP_POD: "shop"}}, "topologyKey": "kubernetes.io/hostname"});
    let mut apart = World::new(media(json!({})));
    let affinity =
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [rule]}});
    apart.edit(&json!({"template": {"spec": {"affinity": affinity}}}));
    let mut taken = World::new(media(json!({})));
    taken.change(&claim(), json!({}));
    for (mut world, reason, fix) in [
        (apart, Reason::InvalidSpec, "ReadWriteMany"),
        (taken, Reason::Conflict, "kubectl label"),
    ] {
        let plan = world.plan();
        assert!(
            plan.problems[0].reason == reason && plan.problems[0].message.contains(fix),
            "{:?}",
            plan.problems
        );
        assert!(plan.actions.is_empty());
    }
}

#[test]
fn the_files_step_runs_as_the_apps_user_and_only_in_scheduled_backups() {
    let context = |given: Value| {
        let mut cluster = serving();
        cluster.ship(container(json!({"securityContext": given})));
        assert_eq!(
            last_step(&cluster, &names::migration_backup("shop"))["name"],
            "store"
        );
        let context = last_step(&cluster, &names::backup("shop"))["securityContext"].take();
        (
            context["runAsUser"].clone(),
            context["capabilities"]["add"].clone(),
            cluster.notices(NoticeReason::UnknownUser).is_empty(),
        )
    };
    assert_eq!(
        context(json!({"runAsUser": 33})),
        (json!(33), Value::Null, true)
    );
    assert_eq!(
        context(json!({})),
        (json!(0), json!(["DAC_OVERRIDE"]), true)
    );
    assert_eq!(
        context(json!({"runAsNonRoot": true})),
        (Value::Null, Value::Null, false)
    );
}

#[test]
fn the_claim_of_the_backups_is_first_used_together_with_the_volumes() {
    let mut cluster = serving();
    let claims = |cluster: &Cluster| {
        Vec::from_iter(pod::claims(
            cluster
                .world
                .get(&names::migration_backup("shop"))
                .pod_template(),
        ))
    };
    assert_eq!(claims(&cluster), [names::backup_claim("shop"), claim()]);
    cluster.world.change(
        &names::backup_claim("shop"),
        json!({"status": {"phase": "Bound"}}),
    );
    cluster.ship(image("2"));
    assert_eq!(claims(&cluster), [names::backup_claim("shop")]);
}

#[test]
fn a_volume_that_is_in_no_backup_is_named() {
    let mut cluster = serving();
    assert_eq!(cluster.notices(NoticeReason::NotBackedUp), "");
    cluster.ship(media(json!({"backup": false})));
    assert!(
        cluster
            .notices(NoticeReason::NotBackedUp)
            .contains("backup: false")
    );
    assert_eq!(last_step(&cluster, &names::backup("shop"))["name"], "store");
    cluster.world.edit(&media(json!({})));
    cluster.ship(database(json!({"backup": null})));
    assert!(
        cluster
            .notices(NoticeReason::NotBackedUp)
            .contains("backup is not set")
    );
}

#[test]
fn a_template_shapes_the_step_that_stores_also_where_the_files_follow_it() {
    let mut cluster = serving();
    let steps =
        json!([{"name": "store", "workingDir": "/a"}, {"name": "files", "workingDir": "/b"}]);
    cluster.ship(database(
        json!({"backup": {"template": {"spec": {"containers": steps}}}}),
    ));
    let pod = &cluster.world.get(&names::backup("shop")).pod_template()["spec"];
    assert_eq!(
        [
            &pod["initContainers"][1]["workingDir"],
            &pod["containers"][0]["workingDir"]
        ],
        ["/a", "/b"]
    );
    assert_eq!(items(&pod["containers"]).len(), 1);
}

#[test]
fn a_backup_whose_files_step_cannot_start_gives_way_to_the_dump_alone() {
    let mut cluster = serving();
    cluster.world.inputs.flags.restic_image = "restic:typo".into();
    cluster.settle();
    cluster.fire(&names::backup("shop"));
    cluster.settle();
    cluster.assert_says(
        ConditionType::BackupReady,
        "BackupFailed",
        "has the dump and not the files",
    );
    assert!(
        cluster
            .status()
            .database
            .unwrap()
            .last_backup_time
            .is_some()
    );

    cluster.world.inputs.flags.restic_image = "restic:1".into();
    cluster.settle();
    cluster.fire(&names::backup("shop"));
    cluster.settle();
    cluster.assert_says(ConditionType::BackupReady, "BackupReady", "");
}

#[test]
fn a_lost_claim_is_noticed_without_the_status_or_without_the_deployment() {
    for loses_the_status in [true, false] {
        let mut cluster = serving();
        match loses_the_status {
            true => cluster
                .world
                .change(&cluster.world.application(), json!({"status": null})),
            false => cluster.delete(&names::deployment("shop")),
        }
        cluster.lose(&claim());
        cluster.settle();
        cluster.assert_says(ConditionType::Synced, "DataLost", "shop-volume-media");
        assert_eq!(cluster.images(), ["web:1"]);
        cluster.world.change(
            &claim(),
            json!({"metadata": {"annotations": {names::LOST: null}}}),
        );
        cluster.settle();
        cluster.assert_says(ConditionType::Ready, "Ready", "");
        assert_eq!(last_step(&cluster, &names::backup("shop"))["name"], "files");
    }
}

#[test]
fn with_restore_in_the_spec_a_lost_claim_is_filled_first_and_a_new_one_stops_nothing() {
    let mut cluster = serving();
    cluster.ship(database(json!({"restore": {}})));
    cluster.slow.push(Role::Restore);
    cluster.ship(json!({"volumes": [{"name": "media", "mountPath": "/data"}, {"name": "more", "mountPath": "/more"}]}));
    cluster.assert_says(ConditionType::DatabaseReady, "Restoring", "files");
    assert_eq!(cluster.images(), ["web:1"]);

    cluster.lose(&claim());
    cluster.settle();
    assert_eq!(cluster.images(), [""; 0]);
    cluster.slow.clear();
    cluster.settle();
    cluster.assert_says(ConditionType::Ready, "Ready", "");
    let remarks = cluster.notices(NoticeReason::NotRestored);
    assert!(
        remarks.contains("older than the rows") && !remarks.contains("volume more"),
        "{remarks}"
    );

    cluster.snapshots = "";
    cluster.lose(&claim());
    cluster.settle();
    cluster.assert_says(ConditionType::Synced, "DataLost", "has found no snapshot");
}

#[test]
fn the_files_come_between_the_rows_and_the_migration_and_a_failure_can_be_given_up() {
    let mut cluster = serving();
    cluster.started.clear();
    cluster.snapshots = "";
    cluster.world.edit(&image("2"));
    cluster.ship(database(json!({"dbname": "back", "restore": {}})));
    assert_eq!(
        cluster.started,
        ["restore-check", "restore", "restore-files", "migration"]
    );
    assert!(
        cluster
            .notices(NoticeReason::NotRestored)
            .contains("got no files")
    );

    cluster.slow.push(Role::Restore);
    cluster.lose(&claim());
    cluster.settle();
    cluster.fail(&names::restore_files("shop"), 33);
    cluster.settle();
    cluster.assert_says(
        ConditionType::DatabaseReady,
        "RestoreFailed",
        "raise its size",
    );
    assert_eq!(cluster.images(), [""; 0]);
    cluster.ship(database(json!({"restore": null})));
    cluster.assert_says(ConditionType::Synced, "DataLost", "add restore");
    assert_eq!(cluster.images(), ["web:2"]);
}

const SNAPSHOTS: &str = "ID        Time                 Host   Tags   Size
00000001  2026-01-01 00:00:09  media  1-1/20260101T000000Z  1 KiB
0000002e  2026-01-02 00:00:09  media  1-1/20260102T000000Z  1 KiB
00000003  2026-01-04 00:00:09  media  1-2/20260104T000000Z+incomplete  1 KiB
00000004  2026-01-01 00:00:09  gone   1-1/20260101T000000Z  1 KiB
4 snapshots
";

#[test]
fn a_restore_takes_the_first_snapshot_after_its_dump_or_else_the_newest() {
    for (volume, after, chosen) in [
        (
            "media",
            "20260102T000000Z",
            "0000002e 20260102T000000Z complete\n",
        ),
        (
            "media",
            "20260101T120000Z",
            "0000002e 20260102T000000Z complete\n",
        ),
        (
            "media",
            "",
            "00000003 20260104T000000Z incomplete\n0000002e 20260102T000000Z complete\n",
        ),
        (
            "gone",
            "20260103T000000Z",
            "00000004 20260101T000000Z complete\n",
        ),
        ("new", "", ""),
    ] {
        assert_eq!(
            awk(
                "snapshots",
                &[format!("volume={volume}"), format!("after={after}")],
                SNAPSHOTS
            ),
            chosen
        );
    }
}

#[test]
fn a_snapshot_goes_with_its_dump_unless_it_is_its_volumes_last_whole_one() {
    let surplus = |files: &str| awk("snapshots", &[], &format!("{files}{SNAPSHOTS}"));
    assert_eq!(
        surplus("file 1-2/20260104T000000Z.unverified\nfile 1-1/20260101T000000Z.json\n"),
        "00000001\n"
    );
    assert_eq!(surplus("file 1-1/20260101T000000Z.dump\n"), "00000003\n");
}

#[test]
fn a_mistyped_storage_class_is_corrected_without_a_loss() {
    let mut cluster = Cluster::serving(media(json!({"storageClassName": "standrd"})));
    cluster
        .world
        .change(&claim(), json!({"status": {"phase": "Pending"}}));
    cluster.ship(media(json!({"storageClassName": "standard"})));
    cluster.assert_says(ConditionType::Synced, "ChangeRefused", "kubectl delete -n");
    cluster.lose(&claim());
    cluster.settle();
    cluster.assert_says(ConditionType::Ready, "Ready", "");
    assert_eq!(
        cluster.world.get(&claim()).text("/spec/storageClassName"),
        "standard"
    );

    cluster.lose(&claim());
    cluster.settle();
    cluster.assert_says(ConditionType::Synced, "DataLost", "shop-volume-media");
}

#[test]
fn a_new_name_for_a_volume_warns_that_its_files_stay_behind() {
    let mut world = World::new(media(json!({})));
    world.sync();
    world.edit(&media(json!({"name": "uploads"})));
    let effects = Vec::from_iter(world.plan().actions.iter().filter_map(|it| it.effect));
    assert_eq!(effects, [crate::plan::Effect::SwapsVolume]);
}

#[test]
fn the_folder_of_a_file_in_a_volume_is_made_by_the_kubelet() {
    let mut spec = media(json!({}));
    spec["files"] = json!({"/data/a.ini": "", "/data/conf/b.ini": "", "/data/conf/c.ini": "", "/database/d/e": ""});
    let app = last_step(&Cluster::serving(spec), &names::deployment("shop"));
    let mounts = items(&app["volumeMounts"]).iter();
    assert_eq!(
        json!(Vec::from_iter(mounts.filter(|it| it["name"] == "media"))),
        json!([
            {"name": "media", "mountPath": "/data"},
            {"name": "media", "mountPath": "/.app-reconciler-folders/0", "subPath": "conf"},
        ])
    );
}
