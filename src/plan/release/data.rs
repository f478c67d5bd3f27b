//! Whether the wanted database is known to hold what the app should find in it.
//!
//! We cannot see into a database, so Jobs look for us (`filling.rs`). A restore's result is noted on
//! the holder of the data, where it outlasts the Job, the status and the Application.

use serde_json::json;

use super::keys::{self, BackupKeys};
use crate::api::{MigrationMarks, Notice, NoticeReason};
use crate::objects::{Ref, names};
use crate::plan::app::pause;
use crate::plan::backup::Remarks;
use crate::plan::backup::outcome::{self, Report};
use crate::plan::database::{Loss, Wanted};
use crate::plan::job::{self, Job, State};
use crate::plan::model::{Child, Intent, Observed, hash};
use crate::plan::spec::App;

const SKIPPED: &str = "skipped";

#[derive(Default)]
pub struct DataStanding {
    /// None once nothing has to be found out or restored.
    pub doubt: Option<Doubt>,
    /// Set if the app had used this database, and until it is known to have tables again.
    pub loss: Option<Loss>,
    /// A Job has just found tables in a database that was lost.
    pub is_refilled: bool,
    /// The backup that the database came from, even if `restore` has left the spec.
    pub backup: Option<String>,
    /// The restore has ended, and its note is still to be written.
    pub is_just_restored: bool,
    /// What the backup's record says to have been migrated. It is known only at that moment.
    pub migrated: Option<MigrationMarks>,
    pub keys: BackupKeys,
    /// For the status.
    pub result: Option<String>,
    /// Writes the note, and keeps the Jobs.
    pub intent: Intent,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Doubt {
    /// The app runs, on this database or on the one that it is to leave. It must not stop before
    /// the database is known to be empty, and its backup has been found.
    WhileServing,
    /// No pod of the app may find the database before its rows do.
    WithoutPods,
}

pub fn standing(app: &App, observed: &Observed, wanted: &Wanted, hash_key: &str) -> DataStanding {
    if !wanted.provider.has_connection() {
        return DataStanding::default();
    }
    let loss = wanted.name.as_deref().and_then(|name| wanted.loss_of(name));
    let mut data = match wanted.name.as_deref() {
        Some(name) => of_database(app, observed, wanted, name, loss, hash_key),
        None => DataStanding {
            doubt: app.restore.as_ref().map(|_| Doubt::WhileServing),
            ..DataStanding::default()
        },
    };
    if app.restore.is_some() || loss.is_some() {
        for target in [names::restore_check(app.name), last_job(app)] {
            let is_there = observed.known(&target).is_some();
            data.intent.children.push(if is_there {
                Child::Hold(target)
            } else {
                Child::Keep(target)
            });
        }
    }
    data
}

fn of_database(
    app: &App,
    observed: &Observed,
    wanted: &Wanted,
    name: &str,
    loss: Option<Loss>,
    hash_key: &str,
) -> DataStanding {
    let noted = wanted.holder.note(&note_key(name));
    // The database may have been dropped since the app last used this name.
    let is_coming_back = wanted.name_in_force.as_deref().is_some_and(|it| it != name);
    let mut data = match (loss, &app.restore, noted) {
        (None, None, _) => DataStanding {
            backup: noted.and_then(backup_in),
            ..DataStanding::default()
        },
        (None, Some(_), Some(note)) if !is_coming_back => settled(app, observed, note),
        _ => match finding(app, observed, wanted, hash_key) {
            Finding::HasTables => with_tables(app, observed, wanted, name),
            Finding::Restored { backup, remarks } => {
                restored(app, observed, wanted, name, &backup, remarks)
            }
            Finding::Keys(keys) => DataStanding {
                keys,
                ..in_doubt(app, observed, wanted, name, false)
            },
            Finding::Empty => in_doubt(app, observed, wanted, name, true),
            Finding::Nothing => in_doubt(app, observed, wanted, name, false),
        },
    };
    data.is_refilled = loss.is_some() && data.doubt.is_none();
    data.loss = loss.filter(|_| data.doubt.is_some());
    if data.result.is_some() {
        data.intent.notices.extend(not_restored(wanted, name));
    }
    data
}

fn with_tables(app: &App, observed: &Observed, wanted: &Wanted, name: &str) -> DataStanding {
    // A snapshot has kept the note of where its data once came from.
    let noted = wanted.holder.note(&note_key(name));
    let mut data = settled(app, observed, noted.unwrap_or(SKIPPED));
    if app.restore.is_some() && noted.is_none() {
        data.intent
            .children
            .splice(..0, note(wanted, name, Some(SKIPPED), None));
    }
    data
}

fn restored(
    app: &App,
    observed: &Observed,
    wanted: &Wanted,
    name: &str,
    backup: &str,
    remarks: Remarks,
) -> DataStanding {
    let mut data = settled(app, observed, backup);
    if wanted.holder.note(&note_key(name)) != Some(backup) {
        data.intent
            .children
            .splice(..0, note(wanted, name, Some(backup), remarks.text()));
    }
    data.is_just_restored = true;
    data.migrated = remarks.migrated;
    data
}

fn in_doubt(
    app: &App,
    observed: &Observed,
    wanted: &Wanted,
    name: &str,
    is_empty: bool,
) -> DataStanding {
    let loss = wanted.loss_of(name);
    let deployment = observed.own(&names::deployment(app.name));
    let runs =
        wanted.name_in_force.is_some() && deployment.is_some_and(|live| !pause::is_paused(live));
    let is_on_it = wanted.name_in_force == wanted.name;
    let may_serve = match loss {
        Some(Loss::Emptied | Loss::Suspected | Loss::Replaced) => runs && !is_on_it && !is_empty,
        // It stays on the last one until someone has loaded this one.
        Some(Loss::Moved) if app.restore.is_none() && !is_on_it => runs,
        Some(Loss::Moved) | None => runs && !is_empty,
    };
    let is_outdated = loss.is_none() && wanted.holder.note(&note_key(name)).is_some();
    DataStanding {
        doubt: Some(if may_serve {
            Doubt::WhileServing
        } else {
            Doubt::WithoutPods
        }),
        intent: Intent::of(note(wanted, name, None, None).filter(|_| is_outdated)),
        ..DataStanding::default()
    }
}

fn not_restored(wanted: &Wanted, name: &str) -> Option<Notice> {
    let key = remarks_key(name);
    let (remarks, holder) = (wanted.holder.note(&key)?, wanted.holder.object?);
    let message = format!(
        "after the restore, {remarks}; `kubectl annotate -n {} {}/{} {key}-` ends this notice",
        holder.namespace(),
        holder.kind.to_string().to_lowercase(),
        holder.name()
    );
    Some(Notice::new(NoticeReason::NotRestored, message))
}

fn settled(app: &App, observed: &Observed, note: &str) -> DataStanding {
    let backup = backup_in(note);
    let result = match &backup {
        Some(name) => format!("restored from {name}"),
        None => "skipped, because the database has tables".into(),
    };
    let jobs = [names::restore_check(app.name), names::restore(app.name)];
    let jobs = jobs.iter().filter_map(|target| observed.own(target));
    DataStanding {
        intent: Intent::of(jobs.filter_map(|job| Job::of(observed, job).end_sidecars())),
        result: app.restore.as_ref().map(|_| result),
        backup,
        ..DataStanding::default()
    }
}

/// The Job that follows a check which has found no tables.
pub fn last_job(app: &App) -> Ref {
    match app.restore {
        Some(_) => names::restore(app.name),
        None => names::data_watch(app.name),
    }
}

/// What these Jobs are annotated with: a hash of which database they are for.
pub fn job_version(wanted: &Wanted) -> String {
    hash("", &wanted.id())
}

pub fn sought(app: &App) -> String {
    let keys = Vec::from_iter(app.spec.generated_secrets().iter().map(|it| &it.name));
    hash("", &(app.database.as_ref().map(|it| &it.restore), keys))
}

enum Finding {
    Nothing,
    /// The keys come first, whatever else the check has found.
    Keys(BackupKeys),
    Empty,
    HasTables,
    Restored {
        backup: String,
        remarks: Remarks,
    },
}

fn finding(app: &App, observed: &Observed, wanted: &Wanted, hash_key: &str) -> Finding {
    let last = Job::find(observed, &last_job(app));
    let is_past_the_check = last.is_some();
    let job = last.or_else(|| Job::find(observed, &names::restore_check(app.name)));
    let Some(job) = job.filter(|job| job.annotation(names::VERSION) == Some(&job_version(wanted)))
    else {
        return Finding::Nothing;
    };
    let has_sought_this = job.annotation(names::SOUGHT) == Some(&sought(app));
    if !is_past_the_check && app.restore.is_some() && !app.spec.generated_secrets().is_empty() {
        match keys::of(app, observed, &job, hash_key) {
            _ if !has_sought_this => return Finding::Nothing,
            BackupKeys::Settled => {}
            keys => return Finding::Keys(keys),
        }
    }
    match report(observed, &job) {
        Some(Report::HasTables | Report::NothingLost) => Finding::HasTables,
        Some(Report::Restored { name, remarks }) => Finding::Restored {
            backup: name,
            remarks,
        },
        // One from before an edit to `restore` has not found that backup.
        Some(Report::NoTables) if has_sought_this => Finding::Empty,
        _ if is_past_the_check => Finding::Empty,
        _ => Finding::Nothing,
    }
}

/// None unless the Job has succeeded, and its pod is still there.
pub fn report(observed: &Observed, job: &Job) -> Option<Report> {
    if job.state != State::Succeeded {
        return None;
    }
    outcome::report(job::pods_of(observed, job.object))
}

/// The backup that the database of this name was restored from.
pub fn backup_of(wanted: &Wanted, name: &str) -> Option<String> {
    wanted.holder.note(&note_key(name)).and_then(backup_in)
}

/// Sets or removes the note of a database, and what its restore had to remark.
fn note(wanted: &Wanted, name: &str, text: Option<&str>, remarks: Option<String>) -> Option<Child> {
    Some(Child::Edit {
        target: wanted.holder.object?.to_ref(),
        patch: json!({"metadata": {"annotations": {note_key(name): text, remarks_key(name): remarks}}}),
        reason: match text {
            Some(_) => "remember that this database needs no restore any more",
            None => "this name may stand for another database now",
        },
    })
}

fn remarks_key(name: &str) -> String {
    note_key(name) + "-remarks"
}

fn note_key(name: &str) -> String {
    format!("{}{}", names::RESTORED, hash("", &name))
}

fn backup_in(note: &str) -> Option<String> {
    (note != SKIPPED).then(|| note.into())
}
