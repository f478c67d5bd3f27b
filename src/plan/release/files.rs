//! The volumes that wait for their files, and the phases in which a Job brings those.
//!
//! A claim says itself that it waits, by an annotation that it gets when it is made or before the
//! database is restored. So no crash and no loss of the status lets the app start on it too early.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::data::{self, DataStanding};
use super::filling::missing_claim;
use super::phase::{Means, Phase, Step};
use super::standing::Standing;
use crate::api::Reason;
use crate::objects::{backup_file, names};
use crate::plan::backup::{FilesSource, Snapshot, outcome, restore_spec, restored_snapshots};
use crate::plan::database::Wanted;
use crate::plan::job::{self, Job, State, once};
use crate::plan::model::{Child, Intent, Observed, Problem, Wait, hash, pod};
use crate::plan::spec::{App, Place};
use crate::plan::volumes::{self, Volume};

/// The volumes that a restore has to fill before the app may use them.
pub fn due<'a>(
    app: &'a App,
    observed: &Observed<'a>,
    wanted: &Wanted,
    data: &DataStanding,
) -> Vec<Volume<'a>> {
    if app.restore.is_none() || !wanted.provider.has_connection() {
        return Vec::new();
    }
    let is_due = |volume: &Volume| {
        let is_unfilled = volume.annotation(names::UNFILLED) == Some(volumes::NEW)
            || goes_with_the_dump(volume, wanted, data);
        let is_lost = volume
            .annotation(names::LOST)
            .is_some_and(|tried| tried != data::sought(app));
        is_unfilled || is_lost || volume.is_absent(observed)
    };
    volumes::all(app, observed)
        .into_iter()
        .filter(is_due)
        .collect()
}

fn goes_with_the_dump(volume: &Volume, wanted: &Wanted, data: &DataStanding) -> bool {
    data.backup.is_some() && volume.annotation(names::UNFILLED) == Some(&data::job_version(wanted))
}

/// Whether the app's present pods would mount one of these volumes.
pub fn is_any_in_use(observed: &Observed, volumes: &[Volume]) -> bool {
    let deployment = observed.own(&names::deployment(observed.name));
    let mut mounted = deployment
        .into_iter()
        .flat_map(|it| pod::claims(it.pod_template()));
    mounted.any(|claim| volumes.iter().any(|it| *it.target() == claim))
}

/// Marks the claims before the database is restored, and takes back the marks of a restore that
/// was given up.
pub fn marks(phase: &Phase, now: &Standing) -> Intent {
    let mark = |volume: &Volume, value: Option<&str>, reason| Child::Edit {
        target: volume.target().clone(),
        patch: json!({"metadata": {"annotations": {names::UNFILLED: value}}}),
        reason,
    };
    let database = data::job_version(now.wanted);
    let mut intent = Intent::default();
    for volume in volumes::all(now.app, now.observed) {
        let present = volume.annotation(names::UNFILLED);
        let is_due = now.unfilled.iter().any(|it| it.target() == volume.target());
        if matches!(phase, Phase::Restoring(_)) && present != Some(&database) {
            intent.children.push(mark(
                &volume,
                Some(&database),
                "its files are to follow the rows",
            ));
        } else if present.is_some() && !is_due && now.data.doubt.is_none() {
            intent
                .children
                .push(mark(&volume, None, "it no longer waits for its files"));
        }
    }
    if !now.unfilled.is_empty() {
        intent
            .children
            .push(Child::Keep(names::restore_files(now.app.name)));
    }
    intent
}

/// The database holds what it should, and some volumes are due.
pub fn phase<'a>(now: &Standing<'a>, means: &Means) -> Phase<'a> {
    let (app, observed) = (now.app, now.observed);
    if let Some(absent) = now.unfilled.iter().find(|it| it.live.is_none()) {
        return Phase::Waiting(Wait::Claim(absent.target().clone()));
    }
    let Some(jobs) = means.jobs else {
        return Phase::Waiting(Wait::Settings);
    };
    let Some(template) = jobs.restore_files(&source(now), &now.unfilled) else {
        return Phase::NotingFiles(notes(now, &[]));
    };
    let claims = Vec::from_iter(
        now.unfilled
            .iter()
            .map(|it| (it.live.map(|live| live.uid()), it.claim.size.as_str())),
    );
    let attempt = hash("", &(&template, claims));
    let target = names::restore_files(app.name);

    let Some(job) = Job::find(observed, &target) else {
        let earlier = pod::role_selector(app.name, names::RESTORE_FILES_ROLE);
        if let Some(pod) = pod::unfinished(observed, earlier).next() {
            return Phase::Waiting(Wait::LeftoverPod(pod.to_ref()));
        }
        let job = once(
            target,
            restore_spec(),
            template,
            &[(names::ATTEMPT, &attempt)],
        );
        return Phase::RestoringFiles(Step::Start(Box::new(job)));
    };
    match &job.state {
        _ if job.annotation(names::ATTEMPT) != Some(&attempt) => Phase::Cancelling(vec![job]),
        State::NotStarted | State::Running => Phase::RestoringFiles(Step::Follow(job)),
        State::Succeeded => match restored_snapshots(job::pods_of(observed, job.object)) {
            Some(snapshots) => Phase::NotingFiles(notes(now, &snapshots)),
            // Its pod is gone, and with it what it restored. Another run adds nothing twice.
            None => Phase::Cancelling(vec![job]),
        },
        State::Failed(ending) => {
            let message = format!(
                "the restore of the files failed: {}; {}; to go on without them, remove restore",
                outcome::explain(&job, ending),
                job.how_to_retry()
            );
            Phase::Stalled(
                Problem::database(Reason::RestoreFailed, message)
                    .resting_on(&target, Some(job.object)),
            )
        }
    }
}

/// The backup that the database has just been restored from, if the files are to go with that.
fn dump<'s>(now: &'s Standing) -> Option<&'s str> {
    let record = &now.history.newest().record;
    let is_marked = now
        .unfilled
        .iter()
        .any(|it| goes_with_the_dump(it, now.wanted, &now.data));
    now.data
        .backup
        .as_deref()
        .filter(|_| is_marked || record.restored && !record.rolled)
}

/// The app's own backups come first, as they do for the database.
fn source<'s>(now: &'s Standing) -> FilesSource<'s> {
    let exists = |place: &&Place| match place {
        Place::Claim(claim) => now.observed.read(claim).is_some(),
        Place::Remote { .. } => true,
    };
    let mut own = now.app.backups.as_ref().map(|it| &it.place).filter(exists);
    let mut origin = now
        .app
        .restore
        .as_ref()
        .filter(|_| missing_claim(now).is_none());
    let own_folder = format!("{}/{}/", now.observed.namespace(), now.app.name);
    match dump(now).map(|name| name.starts_with(&own_folder)) {
        Some(true) if own.is_some() => origin = origin.filter(|it| it.of.is_none()),
        Some(false) if origin.is_some() => own = None,
        _ => {}
    }
    FilesSource {
        own: own.filter(|place| origin.is_none_or(|it| it.of.is_some() || it.place != **place)),
        origin,
        dump: dump(now).map(|name| name.splitn(3, '/').last().unwrap_or(name)),
    }
}

/// Takes the marks off the claims, and leaves on them what there is to say.
fn notes(now: &Standing, snapshots: &[Snapshot]) -> Vec<Child> {
    let note = |volume: &Volume| {
        let snapshot = snapshots.iter().find(|it| it.volume == volume.spec.name);
        let stays_lost = snapshot.is_none() && volume.annotation(names::LOST).is_some();
        let annotations: Value = json!({
            names::UNFILLED: null,
            names::LOST: stays_lost.then(|| data::sought(now.app)),
            names::FILES_REMARKS: remarks(now, volume, snapshot),
        });
        Child::Edit {
            target: volume.target().clone(),
            patch: json!({"metadata": {"annotations": annotations}}),
            reason: "remember that its restore has ended",
        }
    };
    now.unfilled.iter().map(note).collect()
}

fn remarks(now: &Standing, volume: &Volume, snapshot: Option<&Snapshot>) -> Option<String> {
    let name = &volume.spec.name;
    let Some(snapshot) = snapshot else {
        let is_missed = dump(now).is_some() && volume.spec.wants_backups();
        return is_missed.then(|| {
            format!("the volume {name} got no files, since no backup has a snapshot of it")
        });
    };
    let mut remarks = Vec::new();
    let rows: Option<Timestamp> =
        dump(now).map_or(Some(now.observed.inputs.now), backup_file::time_of);
    if let Some(rows) = rows.filter(|rows| *rows > snapshot.time) {
        let age = Duration::from_secs(rows.duration_since(snapshot.time).as_secs().unsigned_abs());
        remarks.push(format!(
            "the files of the volume {name} are as of {}, which is {} older than the rows",
            snapshot.time,
            humantime::format_duration(age)
        ));
    }
    if !snapshot.is_complete {
        remarks.push(format!(
            "the volume {name} lacks the files that its backup could not read"
        ));
    }
    (!remarks.is_empty()).then(|| remarks.join("; "))
}
