//! The restore, which fills an empty database once, while the app has no pods.
//!
//! We cannot see into a database. So one Job looks for tables, and only if it finds none does a
//! second Job restore. The result is noted on the object that holds the data, where it
//! outlasts the Job, the status and the Application.

use std::time::Duration;

use serde_json::{Value, json};

use super::outcome::{self, Report};
use super::{Jobs, job};
use crate::api::Reason;
use crate::objects::{JobState, Object, Ref, names};
use crate::plan::database::{self, DatabasePlan, LoginNames, Provider};
use crate::plan::model::{Child, Impact, Intent, Observed, Problem, Search, hash, pod};
use crate::plan::spec::{App, Origin, Place};
use crate::plan::{diagnosis, pause};

const SKIPPED: &str = "skipped";
const FOR_NO_PODS: &str = "until the app, its workers and its jobs have no pods";
const LOOKING: &str =
    "the restore looks whether the database has tables, and runs only if it has none";

/// What a restore means for the app.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Stage {
    /// None is asked for, or it is over.
    #[default]
    Settled,
    /// The app runs on a database that may well have tables. It keeps its pods as they are.
    Checking,
    /// The app is to have no pods. It still has some, so the connection stays as it is.
    Stopping,
    /// The app has no pods.
    Restoring,
}

impl Stage {
    pub fn stops_the_app(self) -> bool {
        matches!(self, Stage::Stopping | Stage::Restoring)
    }
}

#[derive(Default)]
pub struct RestorePlan {
    pub intent: Intent,
    pub stage: Stage,
    /// For the status.
    pub result: Option<String>,
    /// The backup that the database came from, even if `restore` has left the spec.
    pub backup: Option<String>,
    pub look_again: Option<Duration>,
}

/// `database` is planned with the spec's own settings, so it says which database the app wants.
pub fn plan(
    app: &App,
    observed: &Observed,
    provider: &Provider,
    database: &DatabasePlan,
    jobs: Option<&Jobs>,
) -> RestorePlan {
    let has_use_for_it = app.restore.is_some() || app.spec.migrate.is_some();
    if !has_use_for_it || !provider.is_ours() {
        return RestorePlan::default();
    }
    let identity = database::identity(observed, provider, database);
    let holder = observed.read(&provider.holder(app.name));
    let holder = holder.filter(|holder| observed.is_ours(holder));
    let name = identity.as_ref().map(|(name, _)| name.as_str());
    let noted = name.and_then(|name| holder?.annotation(&note_key(name)));
    let Some(origin) = &app.restore else {
        return RestorePlan {
            backup: noted.and_then(backup_in),
            ..RestorePlan::default()
        };
    };
    let mut plan = match (name, noted) {
        (None, _) => waiting(observed, Stage::Checking, "for the database's settings"),
        (Some(name), Some(note)) if !is_another(observed, name) => settled(note, None),
        // The database may have been dropped since the app last used this name.
        (Some(name), Some(_)) => {
            let mut plan = waiting(observed, Stage::Stopping, FOR_NO_PODS);
            let reason = "this name may stand for another database now";
            plan.intent
                .children
                .extend(note(holder, name, None, reason));
            plan
        }
        (Some(name), None) => Restore {
            app,
            observed,
            origin,
            jobs,
            holder,
            database: name,
            version: hash("", &identity),
            is_serving: database::is_serving(observed, provider, database),
        }
        .plan(),
    };
    let both = [names::restore_check(app.name), names::restore(app.name)];
    plan.intent.children.extend(both.map(Child::Keep));
    plan
}

/// Whether the connection in force leads to a database of another name.
fn is_another(observed: &Observed, database: &str) -> bool {
    LoginNames::in_force(observed).is_some_and(|login| login.database != database)
}

/// Sets or removes the note of a database.
fn note(
    holder: Option<&Object>,
    database: &str,
    text: Option<&str>,
    reason: &'static str,
) -> Option<Child> {
    Some(Child::Edit {
        target: holder?.to_ref(),
        patch: json!({"metadata": {"annotations": {note_key(database): text}}}),
        reason,
    })
}

fn note_key(database: &str) -> String {
    format!("{}{}", names::RESTORED, hash("", &database))
}

fn backup_in(note: &str) -> Option<String> {
    (note != SKIPPED).then(|| note.into())
}

fn settled(note: &str, noting: Option<Child>) -> RestorePlan {
    let backup = backup_in(note);
    let result = match &backup {
        Some(name) => format!("restored from {name}"),
        None => "skipped, because the database has tables".into(),
    };
    RestorePlan {
        intent: Intent::of(noting),
        result: Some(result),
        backup,
        ..RestorePlan::default()
    }
}

fn unsettled(stage: Stage, child: Child, problem: Problem) -> RestorePlan {
    RestorePlan {
        intent: Intent {
            children: vec![child],
            problems: vec![problem],
        },
        stage,
        ..RestorePlan::default()
    }
}

fn waiting(observed: &Observed, stage: Stage, for_what: &str) -> RestorePlan {
    let problem = restoring(format!("the restore waits {for_what}"));
    unsettled(stage, Child::Hold(names::restore(observed.name)), problem)
}

fn restoring(message: impl Into<String>) -> Problem {
    Problem::database(Reason::Restoring, message)
}

/// What this database's Jobs have found out or done.
enum Progress<'a> {
    Nothing,
    /// It has to make way for a new one.
    Outdated(&'a Object),
    Unfinished(&'a Object),
    FoundEmpty,
    /// With what to note.
    Over(String),
}

struct Restore<'a> {
    app: &'a App<'a>,
    observed: &'a Observed<'a>,
    origin: &'a Origin,
    jobs: Option<&'a Jobs<'a>>,
    holder: Option<&'a Object>,
    /// The database's name.
    database: &'a str,
    /// A hash of which database it is.
    version: String,
    is_serving: bool,
}

impl Restore<'_> {
    fn plan(&self) -> RestorePlan {
        let progress = match self.progress(&names::restore(self.app.name)) {
            Progress::Nothing => self.progress(&names::restore_check(self.app.name)),
            of_the_restore => of_the_restore,
        };
        let stage = match &progress {
            Progress::Over(result) => {
                let reason = "remember that this database needs no restore any more";
                return settled(
                    result,
                    note(self.holder, self.database, Some(result), reason),
                );
            }
            Progress::Unfinished(job) if is_the_restore(job) => self.stage_without_pods(),
            Progress::FoundEmpty => self.stage_without_pods(),
            _ if self.is_in_use() => Stage::Checking,
            _ => self.stage_without_pods(),
        };
        if let Progress::Unfinished(job) = progress
            && let Some(failed) = self.failed(job, stage)
        {
            return failed;
        }
        if self.observed.inputs.assumes_success {
            return self.assumed(&progress, stage);
        }

        let mut plan = match progress {
            Progress::Unfinished(job) => self.running(job, stage),
            Progress::Outdated(job) => self.start_over(job, stage),
            _ if stage == Stage::Stopping => waiting(self.observed, stage, FOR_NO_PODS),
            Progress::FoundEmpty => self.start_restore(),
            Progress::Nothing | Progress::Over(_) => self.start(stage, LOOKING, Self::check_job),
        };
        if stage == Stage::Stopping {
            plan.look_again = Some(pod::PATIENCE);
        }
        plan
    }

    fn progress(&self, target: &Ref) -> Progress<'_> {
        let Some(job) = self.observed.ownership(target).live() else {
            return Progress::Nothing;
        };
        if job.annotation(names::VERSION) != Some(&self.version) {
            return Progress::Outdated(job);
        }
        // An edit wins over a Job that is still at work, whose transaction then rolls back.
        let is_edited = self
            .attempt()
            .is_some_and(|it| job.annotation(names::ATTEMPT) != Some(&it));
        if JobState::of(job) != JobState::Succeeded {
            return if is_edited {
                Progress::Outdated(job)
            } else {
                Progress::Unfinished(job)
            };
        }
        let pods = self
            .observed
            .search(Search::PodsToActOn(outcome::selector(job)));
        match outcome::report(pods) {
            Some(Report::HasTables) => Progress::Over(SKIPPED.into()),
            Some(Report::Restored { name }) => Progress::Over(name),
            Some(Report::NoTables) if !is_edited => Progress::FoundEmpty,
            _ => Progress::Outdated(job),
        }
    }

    /// A hash of what a person may change in order to make a restore work.
    fn attempt(&self) -> Option<String> {
        let spec = self.app.database.as_ref()?;
        let pods = self.jobs?.restore(self.origin);
        let settings = (
            &spec.extensions,
            spec.superuser,
            &spec.parameters,
            spec.size(),
        );
        Some(hash("", &(pods, settings)))
    }

    /// Whether `restore` was added to an app that runs on this database. It must not stop just for
    /// a look at the tables.
    fn is_in_use(&self) -> bool {
        let observed = self.observed;
        let leads_there =
            LoginNames::in_force(observed).is_some_and(|it| it.database == self.database);
        let deployment = observed.own(&names::deployment(observed.name));
        let runs = deployment.is_some_and(|live| !pause::is_paused(live));
        // A result that is not noted for this database was another one's, such as a lost volume's.
        let status = observed.status.database.as_ref();
        let was_replaced = status.is_some_and(|status| status.restore.is_some());
        leads_there && runs && !was_replaced
    }

    fn stage_without_pods(&self) -> Stage {
        if pause::has_no_pods(self.observed) {
            Stage::Restoring
        } else {
            Stage::Stopping
        }
    }

    fn failed(&self, job: &Object, stage: Stage) -> Option<RestorePlan> {
        let JobState::Failed(failure) = JobState::of(job) else {
            return None;
        };
        let pods = || self.observed.search(Search::Pods(outcome::selector(job)));
        let cause = outcome::explain(job, &failure, pods);
        let message = format!("the restore failed: {cause}; {}", pod::how_to_retry(job));
        Some(self.failure(stage, message))
    }

    fn failure(&self, stage: Stage, message: String) -> RestorePlan {
        let problem = Problem::database(Reason::RestoreFailed, message);
        unsettled(stage, Child::Hold(names::restore(self.app.name)), problem)
    }

    fn running(&self, job: &Object, stage: Stage) -> RestorePlan {
        let doing = if is_the_restore(job) {
            "the restore is running"
        } else {
            LOOKING
        };
        let diagnosis = diagnosis::diagnose_job(self.observed, job, outcome::selector(job));
        let problem = match diagnosis.cause {
            Some(cause) => {
                restoring(format!("{} ({doing})", cause.text)).with_impact(Impact::PodFails)
            }
            None => restoring(doing),
        };
        RestorePlan {
            look_again: diagnosis.look_again,
            ..unsettled(stage, Child::Hold(job.to_ref()), problem)
        }
    }

    /// The check goes first, since its finding must not outlive a restore that was tried.
    fn start_over(&self, outdated: &Object, stage: Stage) -> RestorePlan {
        let mut targets = vec![names::restore_check(self.app.name), outdated.to_ref()];
        targets.dedup();
        targets.retain(|target| self.observed.ownership(target).live().is_some());
        let mut plan = waiting(self.observed, stage, "for its earlier Job to go");
        let reason = "the restore starts over";
        let deletions = targets
            .into_iter()
            .map(|target| Child::Delete { target, reason });
        plan.intent.children.extend(deletions);
        plan
    }

    fn start_restore(&self) -> RestorePlan {
        let stage = Stage::Restoring;
        if let Place::Claim(claim) = &self.origin.place
            && self.observed.read(claim).is_none()
        {
            let message = format!(
                "there is no {claim} to restore from; give the backups' place in restore, \
                 or remove restore to start with an empty database"
            );
            return self.failure(stage, message);
        }
        self.start(stage, "the restore is about to run", Self::restore_job)
    }

    fn start(&self, stage: Stage, doing: &str, job: fn(&Self, &Jobs) -> Child) -> RestorePlan {
        let Some(jobs) = self.jobs.filter(|_| self.is_serving) else {
            return waiting(self.observed, stage, "for the database");
        };
        // A deleted Job's pod may yet commit.
        let restores = pod::role_selector(self.app.name, names::RESTORE_ROLE);
        if pod::unfinished(self.observed, restores).next().is_some() {
            return RestorePlan {
                look_again: Some(pod::PATIENCE),
                ..waiting(self.observed, stage, "for an earlier restore's pod to end")
            };
        }
        unsettled(stage, job(self, jobs), restoring(doing))
    }

    /// For a preview: a database in use has tables, and any other is restored at once.
    fn assumed(&self, progress: &Progress, stage: Stage) -> RestorePlan {
        let is_running = matches!(progress, Progress::Unfinished(job) if is_the_restore(job));
        let jobs = self.jobs.filter(|_| stage.stops_the_app() && !is_running);
        RestorePlan {
            intent: Intent::of(jobs.map(|jobs| self.restore_job(jobs))),
            backup: stage.stops_the_app().then(String::new),
            ..RestorePlan::default()
        }
    }

    fn check_job(&self, jobs: &Jobs) -> Child {
        self.job(names::restore_check(self.app.name), jobs.check())
    }

    fn restore_job(&self, jobs: &Jobs) -> Child {
        self.job(names::restore(self.app.name), jobs.restore(self.origin))
    }

    fn job(&self, target: Ref, template: Value) -> Child {
        let attempt = self.attempt().unwrap_or_default();
        let spec = job::restore_spec();
        Child::Apply(job::once(target, spec, template, &self.version, &attempt))
    }
}

/// As opposed to the check before it.
fn is_the_restore(job: &Object) -> bool {
    job.role() == Some(names::RESTORE_ROLE)
}
