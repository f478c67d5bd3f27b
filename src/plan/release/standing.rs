//! The facts that a release's phase follows from.

use k8s_openapi::api::batch::v1::JobStatus;
use k8s_openapi::jiff::Timestamp;

use super::data::{self, DataStanding, Doubt};
use super::files;
use super::history::{History, Wish};
use super::keys::BackupKeys;
use super::version::{Migrated, Version};
use crate::api::{Ledger, MigrationResult};
use crate::objects::{Object, Ref, Rollout, names};
use crate::plan::app::{self, pause};
use crate::plan::database::{Loss, Wanted, ledger};
use crate::plan::generated;
use crate::plan::job::Job;
use crate::plan::model::{Holds, Observed, hash, pod};
use crate::plan::spec::App;
use crate::plan::volumes::Volume;

pub struct Standing<'a> {
    pub(super) app: &'a App<'a>,
    pub(super) observed: &'a Observed<'a>,
    pub(super) wanted: &'a Wanted<'a>,
    pub(super) hash_key: &'a str,
    pub data: DataStanding,
    /// The volumes that a restore has to fill.
    pub(super) unfilled: Vec<Volume<'a>>,
    /// None without `migrate`.
    pub(super) version: Option<Version>,
    pub migrated: Migrated,
    /// The migration's Job, whichever version it is for.
    pub(super) job: Option<Job<'a>>,
    /// The Job that backs up before this version's migration.
    pub(super) backup_job: Option<Job<'a>>,
    /// Whichever attempt it is for.
    pub(super) rehearsal: Option<Job<'a>>,
    pub(super) history: History,
    /// The app must have no pods, because of the data that they would find.
    pub(super) must_stop: bool,
    /// What still runs, if the app must stop.
    pub(super) in_the_way: Option<Ref>,
}

impl<'a> Standing<'a> {
    pub fn of(
        app: &'a App<'a>,
        observed: &'a Observed<'a>,
        wanted: &'a Wanted<'a>,
        hash_key: &'a str,
    ) -> Self {
        let data = data::standing(app, observed, wanted, hash_key);
        let unfilled = files::due(app, observed, wanted, &data);
        let version = Version::of(app, wanted.id(), data.backup.as_deref());
        let job = migration_job(app, observed);
        let migrated = Migrated::of(
            app,
            observed,
            version.as_ref(),
            job.as_ref(),
            data.migrated.as_ref(),
        );
        let backup_job = app
            .backup_first()
            .and_then(|_| Job::find(observed, &names::migration_backup(app.name)));
        let backup_job =
            backup_job.filter(|job| version.as_ref().is_some_and(|it| it.is_that_of(job)));

        let is_made = wanted.id().is_none_or(|(_, holder)| !holder.is_empty())
            && (wanted.name.is_some() || !wanted.provider.has_connection());
        let wish = Wish {
            app,
            version: version.as_ref(),
            is_migrated: !migrated.is_due,
            database_name: wanted.name.as_deref(),
            database: hash("", &(wanted.id(), &data.backup)),
            awaits_database: data.doubt.is_some() || !is_made,
            database_in_force: database_in_force(wanted, &data),
            just_restored: data.backup.as_deref().filter(|_| data.is_just_restored),
        };
        let mut history = History::open(observed, &wish, job.as_ref(), backup_job.as_ref());
        let rehearsal = app
            .spec
            .rehearses()
            .then(|| Job::find(observed, &names::rehearsal(app.name)))
            .flatten();
        if let Some(job) = &rehearsal {
            history.note_rehearsal(app, observed, job);
        }

        let mut standing = Self {
            app,
            observed,
            wanted,
            hash_key,
            data,
            unfilled,
            version,
            migrated,
            job,
            backup_job,
            rehearsal,
            history,
            must_stop: false,
            in_the_way: None,
        };
        standing.must_stop = standing.data.doubt == Some(Doubt::WithoutPods)
            || standing.is_serving_lost_data()
            || files::is_any_in_use(observed, &standing.unfilled);
        if standing.must_stop {
            standing.in_the_way = standing.what_still_runs();
        }
        standing
    }

    /// `can_roll` is false while another service keeps the pods from getting a new template.
    pub fn holds(&self, can_roll: bool) -> Holds {
        let has_pods = self
            .observed
            .own(&names::deployment(self.app.name))
            .is_some();
        let is_moving =
            self.wanted.name_in_force.is_some() && self.wanted.name_in_force != self.wanted.name;
        let is_unprepared = self.migrated.is_due || self.awaits_data();
        // The check looks into the last database too.
        let is_compared = self.data.loss == Some(Loss::Moved) && self.app.restore.is_none();
        Holds {
            credentials: self.in_the_way.is_some(),
            password: self.password_waits(can_roll),
            name: is_moving && (is_compared || has_pods && is_unprepared && !self.must_stop),
            server: self.migration_to_spare(),
        }
    }

    /// Whether the rows or the files are still to be found, or restored.
    pub fn awaits_data(&self) -> bool {
        self.data.doubt.is_some() || !self.unfilled.is_empty()
    }

    /// Whether pods still have to go, because of the data that they would find.
    pub fn is_stopping(&self) -> bool {
        self.in_the_way.is_some()
    }

    /// No server that this migration may be using restarts under it.
    pub fn migration_to_spare(&self) -> Option<Ref> {
        self.unfinished_migration().map(Job::to_ref)
    }

    pub fn orders_for_keys(&self) -> generated::Orders<'_> {
        generated::Orders {
            may_make: self.data.doubt.is_none(),
            recovered: match &self.data.keys {
                BackupKeys::Arriving(keys) => Some(keys),
                _ => None,
            },
        }
    }

    /// A new password locks out whatever has the old one. So it waits until its own roll is all
    /// that stands between the pods and their replacements.
    fn password_waits(&self, can_roll: bool) -> bool {
        if app::is_scaled_to_zero(self.app, self.observed) {
            return false;
        }
        // A stopped app would stay down while the password is on its way to the server.
        let is_stopped_for_it = self.is_stopped() && self.migrated.is_due && !self.must_stop;
        if self.unfinished_migration().is_some()
            || is_stopped_for_it && self.has_a_version_to_return_to()
        {
            return true;
        }
        let rollouts: Vec<Rollout> = app::deployments(self.observed).map(Rollout::of).collect();
        let is_steady = can_roll
            && !self.awaits_data()
            && !self.migrated.is_due
            && self.history.is_newest_rolled()
            && rollouts.iter().all(Rollout::is_up_to_date);
        !is_steady && rollouts.iter().any(|rollout| rollout.ready > 0)
    }

    /// The ledger as it is now, and as it becomes if the database serves.
    pub fn ledgers(&self) -> (Ledger, Ledger) {
        let note_use = |ledger: &mut Ledger| {
            ledger::note_use(ledger, self.wanted, self.app.first_fill(), self.filled_at())
        };
        let mut now = self.wanted.ledger.clone();
        if self.data.is_refilled {
            note_use(&mut now);
        }
        let mut once_serving = now.clone();
        if self.uses_the_database() && self.data.doubt.is_none() {
            note_use(&mut once_serving);
        }
        (now, once_serving)
    }

    fn uses_the_database(&self) -> bool {
        let deployment = self.observed.own(&names::deployment(self.app.name));
        let pods_on_it = deployment
            .filter(|it| self.wanted.name_in_force == self.wanted.name && !pause::is_paused(it));
        let release = self.history.newest();
        let has_reached_it = if self.wanted.provider.is_ours() {
            pods_on_it.is_some() || release.record.migration_ran
        } else {
            // We cannot see that server, and its address may be mistyped.
            pods_on_it.is_some_and(|it| Rollout::of(it).available > 0)
                || release.migration == Some(MigrationResult::Succeeded)
        };
        self.wanted.provider.has_connection() && (has_reached_it || self.data.backup.is_some())
    }

    /// When the restore ended, or else now. Backups from before that are of other data.
    fn filled_at(&self) -> Timestamp {
        let restore = self
            .observed
            .own(&names::restore(self.app.name))
            .filter(|_| self.data.backup.is_some());
        let ended = restore.and_then(|job| job.status::<JobStatus>().completion_time);
        let now = Timestamp::from_second(self.observed.inputs.now.as_second());
        ended.map_or(now.expect("it is a time already"), |time| time.0)
    }

    /// Whether the Jobs that run our scripts have something to do.
    pub fn needs_jobs(&self) -> bool {
        let is_asked_for =
            self.app.backups.is_some() || self.app.restore.is_some() || self.app.spec.rehearses();
        is_asked_for
            || self.data.loss.is_some()
            || self.wanted.provider.is_ours() && self.wanted.ledger.may_lack_logins
    }

    /// Whether the connection that the pods have leads to a database whose data is gone.
    pub fn is_serving_lost_data(&self) -> bool {
        let loss = match &self.wanted.name_in_force {
            in_force if *in_force == self.wanted.name => self.data.loss,
            Some(in_force) => self.wanted.loss_of(in_force),
            None => self.data.loss,
        };
        loss.is_some_and(|it| it != Loss::Moved)
    }

    pub(super) fn unfinished_migration(&self) -> Option<&Job<'a>> {
        self.job.as_ref().filter(|job| job.is_unfinished())
    }

    /// As opposed to one for an earlier release, or for an earlier form of this one.
    pub(super) fn is_the_due_migration(&self, job: &Job) -> bool {
        let attempt = self.history.newest().record.attempt.as_ref();
        self.migrated.is_due
            && attempt.is_some_and(|attempt| attempt.job == job.object.uid())
            && self.version.as_ref().is_some_and(|it| it.is_that_of(job))
    }

    /// Whether an attempt at the migration has been made since this backup.
    pub(super) fn has_used_backup(&self, backup: &Job) -> bool {
        let attempt = self.history.newest().record.attempt.as_ref();
        attempt.is_some_and(|it| it.backup_job.as_deref() == Some(backup.object.uid()))
    }

    /// A deleted Job's pod runs on for its grace period, or for good if it was orphaned.
    pub(super) fn leftover_migration_pod(&self) -> Option<Ref> {
        let done = self
            .job
            .as_ref()
            .and_then(Job::lingering_pod)
            .map(Object::uid);
        let selector = pod::role_selector(self.app.name, names::MIGRATION_ROLE);
        let mut pods = pod::unfinished(self.observed, selector);
        pods.find(|pod| Some(pod.uid()) != done).map(Object::to_ref)
    }

    pub(super) fn what_still_runs(&self) -> Option<Ref> {
        let done = self.job.as_ref().and_then(Job::lingering_pod);
        let migration = self.unfinished_migration().map(Job::to_ref);
        pause::what_still_runs(self.observed, done).or(migration)
    }

    pub(super) fn is_stopped(&self) -> bool {
        let deployment = self.observed.own(&names::deployment(self.app.name));
        deployment.is_some_and(pause::is_paused)
    }

    /// Whether the Deployment's present template was released on the database that it would find.
    pub(super) fn has_a_version_to_return_to(&self) -> bool {
        let last = self.history.last_rolled();
        last.is_some_and(|it| it.record.database == self.database_in_force())
    }

    pub(super) fn database_in_force(&self) -> String {
        database_in_force(self.wanted, &self.data)
    }
}

/// A Job from before `migrate` left the spec is still followed to its end.
fn migration_job<'a>(app: &App, observed: &Observed<'a>) -> Option<Job<'a>> {
    let target = names::migration(app.name);
    let is_recorded = observed.status.recorded_children().any(|it| it == target);
    let may_exist = app.spec.migrate.is_some() || is_recorded || observed.own(&target).is_some();
    may_exist.then(|| Job::find(observed, &target)).flatten()
}

/// A hash of the database that `<app>-connection` leads to, as a release records it.
fn database_in_force(wanted: &Wanted, data: &DataStanding) -> String {
    match wanted
        .name_in_force
        .as_deref()
        .filter(|it| Some(*it) != wanted.name.as_deref())
    {
        Some(name) => hash(
            "",
            &(
                Some((name, &wanted.holder.id)),
                data::backup_of(wanted, name),
            ),
        ),
        None => hash("", &(wanted.id(), &data.backup)),
    }
}
