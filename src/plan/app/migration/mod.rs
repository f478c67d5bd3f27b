//! The migration, which has to succeed before a version of the app gets any pod.
//!
//! The Job always has the same name, so the server itself allows only one. It is replaced only once
//! it has ended, and a new one waits for any pod that a deleted one left behind. The last version
//! that succeeded is on the Job while that exists, and in the status.

mod job;

use std::time::Duration;

use serde_json::Value;

use super::Configuration;
use crate::api::{Migrate, MigrationBackup, Reason};
use crate::objects::{JobState, Object, names};
use crate::plan::backup::before_migration::{BeforeMigration, Step};
use crate::plan::backup::restore::Stage;
use crate::plan::model::{Child, Impact, Intent, Observed, Problem, hash, pod};
use crate::plan::spec::App;
use crate::plan::{database, diagnosis};

/// Whether the spec's version may have pods.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Gate {
    #[default]
    Open,
    /// Its migration is running, or is going to.
    Pending,
    /// Its migration has failed.
    Failed,
}

#[derive(Default)]
pub struct MigrationPlan {
    pub intent: Intent,
    pub gate: Gate,
    /// The last version whose migration succeeded, for the status.
    pub migrated: Option<String>,
    /// The backup before the last migration, likewise.
    pub backup: Option<MigrationBackup>,
    pub look_again: Option<Duration>,
}

/// `template` is the app's, and None while its settings or its secret cannot be had.
pub fn plan(
    app: &App,
    observed: &Observed,
    configuration: &Configuration,
    template: Option<&Value>,
) -> MigrationPlan {
    let Some(spec) = &app.spec.migrate else {
        return without_migrations(observed);
    };
    let database = database::identity(observed, configuration.provider, configuration.database);
    let mut version = hash("", &(app.template(), spec, database));
    // A restore makes another database of one that had no tables.
    if let Some(backup) = &configuration.restore.backup {
        version = hash("", &(version, backup));
    }
    let backups = app.backups.as_ref().filter(|_| app.spec.backs_up_first());
    let backup_first = backups.map(|backups| BeforeMigration {
        observed,
        backups,
        jobs: configuration.jobs,
        version: &version,
    });
    let backup = backup_first.as_ref().and_then(BeforeMigration::record);
    let migration = Migration {
        observed,
        configuration,
        spec,
        template,
        due_backup: backup_first
            .as_ref()
            .filter(|it| !it.is_done(backup.as_ref())),
        version: version.clone(),
    };
    let live = observed.ownership(&names::migration(app.name)).live();
    let migrated = match live {
        Some(job) if JobState::of(job) == JobState::Succeeded => version_of(job).map(String::from),
        _ => observed.status.migrated_version.clone(),
    };
    let mut plan = if migrated.as_ref() == Some(&migration.version) {
        migration.done(live)
    } else {
        migration.not_done(live)
    };
    plan.intent
        .children
        .extend(backup_first.and_then(|it| it.keep()));
    MigrationPlan {
        migrated,
        backup,
        ..plan
    }
}

/// A Job from before `migrate` left the spec is pruned only once it has ended.
fn without_migrations(observed: &Observed) -> MigrationPlan {
    let target = names::migration(observed.name);
    let is_recorded = observed.status.recorded_children().any(|it| it == target);
    let live = match is_recorded {
        true => observed.read(&target),
        false => observed.known(&target),
    };
    let is_running = live.is_some_and(|job| JobState::of(job) == JobState::Running);
    MigrationPlan {
        intent: Intent::of(is_running.then_some(Child::Keep(target))),
        ..MigrationPlan::default()
    }
}

/// Whatever its version, and even if `migrate` has left the spec.
pub fn is_running(observed: &Observed) -> bool {
    let job = observed.own(&names::migration(observed.name));
    job.is_some_and(|job| JobState::of(job) == JobState::Running)
}

fn version_of(job: &Object) -> Option<&str> {
    job.annotation(names::VERSION)
}

struct Migration<'a> {
    observed: &'a Observed<'a>,
    configuration: &'a Configuration<'a>,
    spec: &'a Migrate,
    template: Option<&'a Value>,
    /// The backup that has yet to succeed before it.
    due_backup: Option<&'a BeforeMigration<'a>>,
    /// A hash of the user's template, of `migrate`, and of which database it is.
    version: String,
}

impl Migration<'_> {
    fn done(&self, live: Option<&Object>) -> MigrationPlan {
        let child = match live {
            // After a rollback. If the Job stayed, going forward again would not try again.
            Some(job) if self.is_failure_of_another_version(job) => Child::Delete {
                target: job.to_ref(),
                reason: "its version has left the spec",
            },
            _ => self.hold(),
        };
        MigrationPlan {
            intent: Intent::of([child, Child::Keep(names::migration(self.observed.name))]),
            ..MigrationPlan::default()
        }
    }

    fn not_done(&self, live: Option<&Object>) -> MigrationPlan {
        let ours = live.filter(|job| version_of(job) == Some(&self.version));
        if let Some(job) = ours
            && let JobState::Failed(failure) = JobState::of(job)
        {
            let message = job::failure_message(job, &failure);
            let problem = Problem::migration(Reason::MigrationFailed, message);
            return MigrationPlan {
                gate: Gate::Failed,
                ..pending(self.hold(), problem)
            };
        }
        if let Some(Step::Failed(cause)) = self.due_backup.map(BeforeMigration::next_step) {
            let message = format!("the backup before the migration failed: {cause}");
            let problem = Problem::migration(Reason::MigrationFailed, message);
            return MigrationPlan {
                gate: Gate::Failed,
                ..pending(self.hold(), problem)
            };
        }
        if self.observed.inputs.assumes_success {
            return self.assumed(ours);
        }
        match (ours, live) {
            (Some(job), _) => self.running(job),
            (None, Some(job)) if JobState::of(job) == JobState::Running => {
                self.waiting("for an earlier version's migration to end")
            }
            _ => self.start(),
        }
    }

    fn start(&self) -> MigrationPlan {
        let target = names::migration(self.observed.name);
        if self.observed.ownership(&target).is_blocked() {
            return self.waiting("until its Job can be made");
        }
        if self.configuration.restore.stage != Stage::Settled {
            return self.waiting("for the restore");
        }
        let Some(template) = self.template else {
            return self.waiting("for the app's settings and secrets");
        };
        let Configuration {
            provider, database, ..
        } = self.configuration;
        if !database::is_serving(self.observed, provider, database) {
            return self.waiting("for the database");
        }
        if let Some(time) = database::time_for_password(self.observed) {
            return MigrationPlan {
                look_again: Some(time),
                ..self.waiting("up to two minutes for the new password to reach the database")
            };
        }
        // A deleted Job's pod runs on for its grace period, or for good if it was orphaned.
        if let Some(pod) = pod::unfinished(self.observed, self.selector()).next() {
            let name = pod.name();
            return MigrationPlan {
                look_again: Some(pod::PATIENCE),
                ..self.waiting(&format!("for the earlier migration's pod {name} to end"))
            };
        }
        if let Some(backup) = self.due_backup {
            return self.backing_up(backup.next_step());
        }
        let job = job::build(self.observed, self.spec, &self.version, template);
        let problem = Problem::migration(Reason::Waiting, "the migration is about to run");
        pending(Child::Apply(job), problem)
    }

    fn backing_up(&self, step: Step) -> MigrationPlan {
        let mut plan = self.waiting("for a backup");
        match step {
            Step::Start(job) => plan.intent.children.push(Child::Apply(*job)),
            Step::Running { cause, look_again } => {
                if let Some(cause) = cause {
                    plan = self.waiting(&format!("for a backup, and {cause}"));
                }
                plan.look_again = look_again;
            }
            Step::Wait | Step::Failed(_) => {}
        }
        plan
    }

    fn running(&self, job: &Object) -> MigrationPlan {
        let diagnosis = diagnosis::diagnose_job(self.observed, job, self.selector());
        let problem = match diagnosis.cause {
            Some(cause) => {
                let message = format!("{} (the migration is running)", cause.text);
                Problem::migration(Reason::Running, message).with_impact(Impact::PodFails)
            }
            None => Problem::migration(Reason::Running, "the migration is running"),
        };
        MigrationPlan {
            look_again: diagnosis.look_again,
            ..pending(self.hold(), problem)
        }
    }

    fn waiting(&self, for_what: &str) -> MigrationPlan {
        let message = format!("the migration waits {for_what}");
        pending(self.hold(), Problem::migration(Reason::Waiting, message))
    }

    /// For a preview: the Job is made now, and the version follows at once.
    fn assumed(&self, ours: Option<&Object>) -> MigrationPlan {
        let child = match (ours, self.template) {
            (None, Some(template)) => Child::Apply(job::build(
                self.observed,
                self.spec,
                &self.version,
                template,
            )),
            _ => self.hold(),
        };
        let backup = match self.due_backup.map(BeforeMigration::next_step) {
            Some(Step::Start(job)) if ours.is_none() => Some(Child::Apply(*job)),
            _ => None,
        };
        MigrationPlan {
            intent: Intent::of(backup.into_iter().chain([child])),
            ..MigrationPlan::default()
        }
    }

    fn is_failure_of_another_version(&self, job: &Object) -> bool {
        matches!(JobState::of(job), JobState::Failed(_)) && version_of(job) != Some(&self.version)
    }

    fn selector(&self) -> String {
        pod::role_selector(self.observed.name, names::MIGRATION_ROLE)
    }

    fn hold(&self) -> Child {
        Child::Hold(names::migration(self.observed.name))
    }
}

fn pending(child: Child, problem: Problem) -> MigrationPlan {
    MigrationPlan {
        intent: Intent {
            children: vec![child],
            problems: vec![problem],
        },
        gate: Gate::Pending,
        ..MigrationPlan::default()
    }
}
