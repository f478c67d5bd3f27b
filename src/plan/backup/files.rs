//! The steps that take the app's volumes to restic, and bring them back.
//!
//! They run as the app's user, on the node that has the volumes.

use k8s_openapi::api::core::v1::{Container, EnvVar, Volume as PodVolume};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::Jobs;
use super::job::{OWN_VOLUME, VOLUME, claim_volume, step};
use super::outcome::messages;
use crate::objects::{AppId, Object, PodState, backup_file, items, names, set};
use crate::plan::job::Job;
use crate::plan::model::pod;
use crate::plan::parts::{self, literal, mount};
use crate::plan::spec::{Backups, Origin, Place};
use crate::plan::volumes::{User, Volume};

const TOOLS: &str = "tools";
const TOOLS_DIR: &str = "/tools";

/// Where a restore looks for the snapshots of a volume, in this order.
pub struct FilesSource<'a> {
    pub own: Option<&'a Place>,
    pub origin: Option<&'a Origin>,
    /// The dump that the files are to go with, by its path below the folder of its Application. With
    /// none, the newest snapshots are taken.
    pub dump: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq)]
enum Work {
    Save,
    Restore,
}

impl Jobs<'_> {
    /// The files come last, so that nothing that goes wrong with them costs the dump.
    pub fn backup_with_files(&self, backups: &Backups, volumes: &[Volume]) -> Value {
        if volumes.is_empty() {
            return self.backup(backups);
        }
        let (dump, store, mut pod_volumes) =
            self.backup_steps(backups, vec![literal("FILES_FOLLOW", "true")]);
        let save = self.storage(
            names::FILES_CONTAINER,
            &backups.place,
            VOLUME,
            None,
            Vec::new(),
        );
        let save = self.with_restic(save, &backups.place, Work::Save, volumes);
        let mut first = vec![dump, store];
        first.extend(self.tools_for(&[&backups.place], &mut pod_volumes));
        // The kubelet leaves the group of a read-only volume alone.
        pod_volumes.extend(
            volumes
                .iter()
                .map(|it| parts::claim_dir(&in_the_pod(it), it.target(), Some(true))),
        );

        let mut template = self.plain_pod(names::BACKUP_ROLE, first, save, pod_volumes);
        self.beside_the_app(&mut template, volumes, &[]);
        self.shaped(template)
    }

    /// For the pod that first uses the claim of the backups. Its storage may be tied to a node, and
    /// later pods need it on the same one as the volumes.
    pub fn bind_beside(&self, template: &mut Value, volumes: &[Volume]) {
        if volumes.is_empty() {
            return;
        }
        let claims = volumes
            .iter()
            .map(|it| json!(parts::claim_dir(&in_the_pod(it), it.target(), Some(true))));
        let list = &mut template["spec"]["volumes"];
        *list = items(list).iter().cloned().chain(claims).collect();
        self.beside_the_app(template, volumes, &[]);
    }

    /// None if there is no place to look in.
    pub fn restore_files(&self, source: &FilesSource, volumes: &[Volume]) -> Option<Value> {
        let own = source.own.map(|place| (place, None));
        let origin = source.origin.map(|it| (&it.place, it.of.as_ref()));
        let places: Vec<(&Place, Option<&AppId>)> = own.into_iter().chain(origin).collect();
        let mut pod_volumes = Vec::new();
        let mut steps = Vec::from_iter(self.tools_for(
            &Vec::from_iter(places.iter().map(|it| it.0)),
            &mut pod_volumes,
        ));

        let (last_place, _) = places.last()?;
        for (index, (place, of)) in places.iter().enumerate() {
            let is_last = index + 1 == places.len();
            let mut variables = Vec::from_iter(source.dump.map(|dump| literal("BACKUP", dump)));
            variables.extend(
                source
                    .dump
                    .filter(|_| !is_last)
                    .map(|_| literal("ONLY_WITH_DUMP", "true")),
            );
            // A pod cannot have one claim as two volumes.
            let is_shared = !is_last && place == last_place;
            let volume = if is_last || is_shared {
                VOLUME
            } else {
                OWN_VOLUME
            };
            pod_volumes.extend(claim_volume(volume, place, Some(true)).filter(|_| !is_shared));
            let name = if is_last {
                names::FILES_CONTAINER
            } else {
                "files-own"
            };
            steps.push(self.with_restic(
                self.storage(name, place, volume, *of, variables),
                place,
                Work::Restore,
                volumes,
            ));
        }
        pod_volumes.extend(
            volumes
                .iter()
                .map(|it| parts::claim_dir(&in_the_pod(it), it.target(), None)),
        );

        let last = steps.pop()?;
        let mut template = self.plain_pod(names::RESTORE_FILES_ROLE, steps, last, pod_volumes);
        // Our own groups are those that wrote a claim of backups.
        self.beside_the_app(
            &mut template,
            volumes,
            &[parts::UID, parts::CLOUD_NATIVE_PG_UID],
        );
        let context = &mut template["spec"]["securityContext"];
        context["fsGroup"] = User::of(self.application).volume_group.into();
        context["fsGroupChangePolicy"] = "OnRootMismatch".into();
        Some(self.shaped(template))
    }

    /// restic reaches a remote through rclone, which its image lacks. That program needs no libraries.
    fn tools_for(&self, places: &[&Place], pod_volumes: &mut Vec<PodVolume>) -> Option<Container> {
        places
            .iter()
            .find(|it| matches!(it, Place::Remote { .. }))?;
        pod_volumes.push(parts::disk_dir(TOOLS));
        let mut tools = step(TOOLS, &self.flags.rclone_image, Vec::new());
        let copy = parts::unexpanded(r#"cp "$(command -v rclone)" "$0""#);
        tools.command = Some(vec!["sh".into(), "-c".into(), copy, TOOLS_DIR.into()]);
        tools.volume_mounts = Some(vec![mount(TOOLS, TOOLS_DIR)]);
        Some(tools)
    }

    /// Turns a step that can reach the storage into one that runs restic on the volumes.
    fn with_restic(
        &self,
        mut step: Container,
        place: &Place,
        work: Work,
        volumes: &[Volume],
    ) -> Container {
        let script = match work {
            Work::Save => "/scripts/save-files.sh",
            Work::Restore => "/scripts/restore-files.sh",
        };
        let mut command = vec!["sh".to_owned(), script.into()];
        let mounts = step.volume_mounts.get_or_insert_default();
        for volume in volumes {
            let path = format!("/volumes/{}", volume.spec.name);
            mounts.push(mount(&in_the_pod(volume), &path));
            command.extend([volume.spec.name.clone(), path]);
        }
        let mut variables: Vec<EnvVar> = Vec::new();
        if matches!(place, Place::Remote { .. }) {
            mounts.push(parts::read_only_mount(TOOLS, TOOLS_DIR));
            variables.push(literal("TOOLS", TOOLS_DIR));
        }
        let user = User::of(self.application);
        if work == Work::Restore && user.is_out_of_reach() && !self.leaves_the_user_to_the_cluster()
        {
            variables.push(literal("SHARE_WITH_GROUP", "true"));
        }
        step.env.get_or_insert_default().extend(variables);
        step.image = Some(self.flags.restic_image.clone());
        step.command = Some(command);
        self.run_as(&mut step, &user, work);
        step
    }

    /// Where only the image names the app's user, root stands in: it can read that user's files, and
    /// give them back.
    fn run_as(&self, step: &mut Container, user: &User, work: Work) {
        if user.is_out_of_reach() || user.id.is_none() && self.leaves_the_user_to_the_cluster() {
            return;
        }
        let context = step.security_context.get_or_insert_default();
        let id = user.id.unwrap_or(0);
        context.run_as_user = Some(id);
        if id == 0 {
            let rights: &[&str] = match work {
                Work::Save => &["DAC_OVERRIDE"],
                Work::Restore => &["CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID"],
            };
            context.run_as_non_root = Some(false);
            context.capabilities.get_or_insert_default().add =
                Some(rights.iter().map(|it| it.to_string()).collect());
        }
    }

    /// As on OpenShift, where every pod of a namespace gets the same user.
    fn leaves_the_user_to_the_cluster(&self) -> bool {
        self.spec
            .pod_security_context
            .as_ref()
            .is_some_and(|it| it["runAsUser"].is_null())
    }

    /// The pod goes where the app's may, and has their groups and `more_groups`.
    fn beside_the_app(&self, template: &mut Value, volumes: &[Volume], more_groups: &[i64]) {
        let app = &self.application.template()["spec"];
        let pod = &mut template["spec"];
        for field in ["nodeSelector", "tolerations"] {
            set(pod, field, app[field].clone());
        }
        if let Some(rules) = app["affinity"].get("nodeAffinity") {
            pod["affinity"]["nodeAffinity"] = rules.clone();
        }
        let context = &mut pod["securityContext"];
        set(
            context,
            "seLinuxOptions",
            app["securityContext"]["seLinuxOptions"].clone(),
        );
        let mut groups = Vec::from_iter(
            items(&context["supplementalGroups"])
                .iter()
                .filter_map(Value::as_i64),
        );
        groups.extend(User::of(self.application).groups.iter().chain(more_groups));
        groups.sort_unstable();
        groups.dedup();
        context["supplementalGroups"] = json!(groups);
        if volumes.iter().any(Volume::needs_one_node) {
            pod::join_the_volumes_node(template, self.application.name);
        }
    }
}

fn in_the_pod(volume: &Volume) -> String {
    format!("volume-{}", volume.spec.name)
}

/// Whether a backup's Job has stored its dump, and has only the files left to do.
pub(super) fn has_its_turn(job: &Job) -> bool {
    let has_stored =
        |pod: &Object| PodState::of(pod).end_of("store").is_some() && !PodState::of(pod).is_over();
    job.main_container() == names::FILES_CONTAINER
        && (job.object.number("/status/ready") > 0 || job.pods().iter().any(has_stored))
}

/// What a volume's files were restored from.
pub struct Snapshot {
    pub volume: String,
    pub time: Timestamp,
    pub is_complete: bool,
}

/// None if the pod that has succeeded is gone.
pub fn restored_snapshots(pods: &[Object]) -> Option<Vec<Snapshot>> {
    let reports = messages(pods, |code| code == 0).filter(|it| it.lines().next() == Some("files"));
    let reports: Vec<String> = reports.collect();
    let snapshot = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        ["volume", name, time, state] => Some(Snapshot {
            volume: name.into(),
            time: backup_file::time_of(&format!("{time}.dump"))?,
            is_complete: state == "complete",
        }),
        _ => None,
    };
    let lines = reports.iter().flat_map(|report| report.lines());
    (!reports.is_empty()).then(|| lines.filter_map(snapshot).collect())
}
