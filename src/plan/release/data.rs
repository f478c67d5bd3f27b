//! Whether the wanted database is known to hold what the app should find in it.
//!
//! We cannot see into a database, so Jobs look for us (`filling.rs`). A restore's result is noted on
//! the holder of the data, where it outlasts the Job, the status and the Application.

use serde_json::json;

use crate::objects::{Ref, names};
use crate::plan::app::pause;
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
    /// For the status.
    pub result: Option<String>,
    /// Writes the note, and keeps the Jobs.
    pub intent: Intent,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Doubt {
    /// `restore` was added to an app that runs on this database. It must not stop just for a look
    /// at the tables.
    WhileServing,
    /// No pod of the app may find the database before its rows do.
    WithoutPods,
}

pub fn standing(app: &App, observed: &Observed, wanted: &Wanted) -> DataStanding {
    if !wanted.provider.is_ours() {
        return DataStanding::default();
    }
    let loss = wanted.name.as_deref().and_then(|name| wanted.loss_of(name));
    let mut data = match wanted.name.as_deref() {
        Some(name) => of_database(app, observed, wanted, name, loss),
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
) -> DataStanding {
    let noted = wanted.holder.note(&note_key(name));
    let is_in_force = wanted.name_in_force.as_deref() == Some(name);
    let is_another_in_force = wanted.name_in_force.is_some() && !is_in_force;
    match (loss, &app.restore, noted) {
        (None, None, _) => DataStanding {
            backup: noted.and_then(backup_in),
            ..DataStanding::default()
        },
        // The database may have been dropped since the app last used this name.
        (None, Some(_), Some(_)) if is_another_in_force => DataStanding {
            doubt: Some(Doubt::WithoutPods),
            intent: Intent::of(note(
                wanted,
                name,
                None,
                "this name may stand for another database now",
            )),
            ..DataStanding::default()
        },
        (None, Some(_), Some(note)) => settled(app, observed, note),
        _ => match finding(app, observed, wanted) {
            Finding::Filled(result) => {
                // A snapshot has kept the note of where its data once came from.
                let result = noted.filter(|_| result == SKIPPED).unwrap_or(&result);
                let mut data = settled(app, observed, result);
                if app.restore.is_some() && noted != Some(result) {
                    let reason = "remember that this database needs no restore any more";
                    data.intent
                        .children
                        .splice(..0, note(wanted, name, Some(result), reason));
                }
                data.is_refilled = loss.is_some();
                data
            }
            finding => {
                let deployment = observed.own(&names::deployment(app.name));
                let runs = deployment.is_some_and(|live| !pause::is_paused(live));
                let may_serve =
                    finding == Finding::Nothing && loss.is_none() && is_in_force && runs;
                DataStanding {
                    doubt: Some(if may_serve {
                        Doubt::WhileServing
                    } else {
                        Doubt::WithoutPods
                    }),
                    loss,
                    ..DataStanding::default()
                }
            }
        },
    }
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

#[derive(PartialEq)]
enum Finding {
    Nothing,
    Empty,
    /// With what to note.
    Filled(String),
}

fn finding(app: &App, observed: &Observed, wanted: &Wanted) -> Finding {
    let last = Job::find(observed, &last_job(app));
    let is_past_the_check = last.is_some();
    let job = last.or_else(|| Job::find(observed, &names::restore_check(app.name)));
    let Some(job) = job.filter(|job| job.annotation(names::VERSION) == Some(&job_version(wanted)))
    else {
        return Finding::Nothing;
    };
    match report(observed, &job) {
        Some(Report::HasTables) => Finding::Filled(SKIPPED.into()),
        Some(Report::Restored { name }) => Finding::Filled(name),
        Some(Report::NoTables) => Finding::Empty,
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

/// Sets or removes the note of a database.
fn note(wanted: &Wanted, name: &str, text: Option<&str>, reason: &'static str) -> Option<Child> {
    Some(Child::Edit {
        target: wanted.holder.object?.to_ref(),
        patch: json!({"metadata": {"annotations": {note_key(name): text}}}),
        reason,
    })
}

fn note_key(name: &str) -> String {
    format!("{}{}", names::RESTORED, hash("", &name))
}

fn backup_in(note: &str) -> Option<String> {
    (note != SKIPPED).then(|| note.into())
}
