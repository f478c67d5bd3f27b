//! `status.releases`: when a new release begins, and what has become of the earlier ones.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::version::Version;
use super::{attempt, backups, rehearsing, rollback, schema};
use crate::api::{
    ConditionType, MigrationAttempt, MigrationBackup, MigrationResult, Release, ReleaseRecord,
    ReleaseState, Serving,
};
use crate::objects::{Object, Rollout, backup_file, names};
use crate::plan::app::pause;
use crate::plan::job::Job;
use crate::plan::model::{Observed, hash, pod};
use crate::plan::spec::App;

const MOST_RELEASES: usize = 10;
/// Beyond those. The oldest ones stay, since later backups may hold their damage.
const MOST_PINNED: usize = 40;

/// The release that the spec asks for.
pub struct Wish<'a> {
    pub app: &'a App<'a>,
    pub version: Option<&'a Version>,
    pub is_migrated: bool,
    pub database_name: Option<&'a str>,
    /// A hash of which database it is, like the last.
    pub database: String,
    pub awaits_database: bool,
    pub database_in_force: String,
    /// The backup that the database has only just been restored from.
    pub just_restored: Option<&'a str>,
}

/// Newest first, and never empty.
pub struct History {
    releases: Vec<Release>,
    /// It knows something of an earlier release that the next write to the Deployment would erase.
    pub has_fleeting_news: bool,
}

/// The history's part of the status.
pub struct Summary {
    pub releases: Vec<Release>,
    pub serving: Option<Serving>,
    pub migration_backup: Option<MigrationBackup>,
}

impl History {
    pub fn open(observed: &Observed, wish: &Wish, job: Option<&Job>, backup: Option<&Job>) -> Self {
        let mut history = Self {
            releases: observed.status.releases.clone(),
            has_fleeting_news: false,
        };
        let is_first = history.releases.is_empty();
        if is_first {
            history.begin_with_what_runs(observed, wish, job);
        }
        history.follow_the_spec(observed, wish);
        if is_first {
            history.take_over_from_the_status(observed, wish);
        }
        history.note_finished_rollout(observed);
        history.note_restore(wish);

        if let Some(backup) = backup {
            attempt::note_backup(observed, &mut history.releases[0], backup);
        }
        match job {
            Some(job) => history.follow_migration(observed, wish, job, backup),
            None => attempt::note_absence(observed, &mut history.releases[0]),
        }
        attempt::note_refusal(wish.app, observed, &mut history.releases[0]);
        history
    }

    pub fn note_rehearsal(&mut self, app: &App, observed: &Observed, job: &Job) {
        self.has_fleeting_news |= rehearsing::note(app, observed, &mut self.releases[0], job);
    }

    pub fn releases(&self) -> &[Release] {
        &self.releases
    }

    pub fn newest(&self) -> &Release {
        &self.releases[0]
    }

    /// The release whose template the Deployment has.
    pub fn last_rolled(&self) -> Option<&Release> {
        self.releases.iter().find(|release| release.record.rolled)
    }

    /// Also after a revert, whose template the Deployment has never given up.
    pub fn is_newest_rolled(&self) -> bool {
        let template = &self.newest().record.template;
        self.last_rolled()
            .is_some_and(|it| it.record.template == *template)
    }

    /// Whether a migration has run that the Deployment's template may not be able to live with. A
    /// revert to that template says that it can.
    pub fn has_migrated_past_the_pods(&self) -> bool {
        let database = &self.newest().record.database;
        let mut later = self.releases.iter().take_while(|it| !it.record.rolled);
        let is_past = later.any(|it| it.record.migration_ran && it.record.database == *database);
        self.newest().record.migration_ran || is_past && !self.is_newest_rolled()
    }

    fn push(&mut self, observed: &Observed, template: &Value, mut record: ReleaseRecord) {
        let images = pod::images(template);
        record.containers = rollback::images_by_container(template);
        let same = self.releases.iter().find(|it| it.images == images);
        record.same_images_as = same.map(Release::first_with_its_images);
        let release = Release {
            number: self.releases.first().map_or(1, |last| last.number + 1),
            images,
            start_time: Some(Time(observed.inputs.now)),
            record,
            ..Release::default()
        };
        self.releases.insert(0, release);
    }

    fn follow_the_spec(&mut self, observed: &Observed, wish: &Wish) {
        let app = wish.app;
        let template = hash("", &(app.template_and_files(), wish.database_name));
        let command = app.spec.migrate.as_ref().map(rollback::command);
        let is_the_same = self.releases.first().is_some_and(|Release { record, .. }| {
            let has_that_database = record.awaits_database || record.database == wish.database;
            record.template == template && record.command == command && has_that_database
        });
        if !is_the_same {
            let record = ReleaseRecord {
                template,
                command,
                shape: Some(rollback::shape(app.template(), app.spec.files())),
                awaits_database: true,
                ..ReleaseRecord::default()
            };
            self.push(observed, app.template(), record);
        }
        let record = &mut self.releases[0].record;
        record.version = wish.version.map(|version| version.id.clone());
        record.database.clone_from(&wish.database);
        record.awaits_database &= wish.awaits_database;
        if wish.is_migrated {
            record.migrated = wish.version.map(|version| version.marks.clone());
        }
    }

    fn note_restore(&mut self, wish: &Wish) {
        let Some(name) = wish.just_restored else {
            return;
        };
        let newest = &mut self.releases[0];
        newest.record.restored = true;
        if !wish.is_migrated {
            newest.backup = Some(name.into());
            newest.backup_time = backup_file::time_of(name).map(Time);
        }
        self.has_fleeting_news = true;
    }

    /// An Application with no history may be in the middle of a release: after an upgrade from 0.2.0,
    /// or the loss of its status. What serves then, and what migrates, are its first releases.
    fn begin_with_what_runs(&mut self, observed: &Observed, wish: &Wish, job: Option<&Job>) {
        let application = wish.app.object;
        let is_new = application.generation() <= 1 && !application.was_ever_observed();
        let Some(deployment) = observed
            .own(&names::deployment(observed.name))
            .filter(|_| !is_new)
        else {
            return;
        };
        let images = pod::images(deployment.pod_template());
        let is_as_wanted = was_carried_out(observed) || images == pod::images(wish.app.template());
        let migrated = &observed.status.migrated_version;
        if !wish.is_migrated || !is_as_wanted {
            let record = ReleaseRecord {
                version: migrated.clone().filter(|_| !wish.is_migrated),
                // A stopped app may be on its way to another database, where it must not come back.
                database: if pause::is_paused(deployment) {
                    String::new()
                } else {
                    wish.database_in_force.clone()
                },
                rolled: true,
                served: true,
                ..ReleaseRecord::default()
            };
            self.push(observed, deployment.pod_template(), record);
        }
        let is_known = |job: &&Job| {
            wish.version.is_some_and(|it| it.is_that_of(job))
                || job.annotation(names::VERSION) == migrated.as_deref()
        };
        if let Some(job) = job.filter(|job| !is_known(job) && !self.releases.is_empty()) {
            let record = ReleaseRecord {
                version: job.annotation(names::VERSION).map(String::from),
                database: wish.database_in_force.clone(),
                ..ReleaseRecord::default()
            };
            self.push(observed, job.object.pod_template(), record);
        }
        self.has_fleeting_news = !self.releases.is_empty();
    }

    /// What 0.2.0 stored of the version that is in the spec.
    fn take_over_from_the_status(&mut self, observed: &Observed, wish: &Wish) {
        let is_the_only_one = self.releases.len() == 1;
        let newest = &mut self.releases[0];
        let has_pods = observed.own(&names::deployment(observed.name)).is_some();
        newest.record.rolled = is_the_only_one && has_pods && was_carried_out(observed);
        let Some(version) = wish.version else {
            return;
        };
        let database = observed.status.database.as_ref();
        let backup = database.and_then(|it| it.migration_backup.as_ref());
        newest.backup_time = backup
            .filter(|it| version.is(it.version.as_deref()))
            .and_then(|it| it.time.clone());
        if wish.is_migrated {
            newest.migration = Some(MigrationResult::Succeeded);
        }
    }

    /// The next edit may arrive before a sync has seen the last one's rollout end.
    fn note_finished_rollout(&mut self, observed: &Observed) {
        let Some(deployment) = running_deployment(observed) else {
            return;
        };
        let mut earlier = self.releases.iter_mut().enumerate();
        if let Some((1.., release)) = earlier.find(|(_, release)| release.record.rolled)
            && !release.record.served
            && Rollout::of(deployment).is_complete()
            && release.images == pod::images(deployment.pod_template())
        {
            release.record.served = true;
            self.has_fleeting_news = true;
        }
    }

    /// A Job belongs to the release that has seen it before, or else to the newest of its version.
    fn follow_migration(
        &mut self,
        observed: &Observed,
        wish: &Wish,
        job: &Job,
        backup: Option<&Job>,
    ) {
        let has_its_version = |(index, release): (usize, &Release)| match wish.version {
            Some(version) if index == 0 => version.is_that_of(job),
            _ => release.record.version.as_deref() == job.annotation(names::VERSION),
        };
        let by_version = || self.releases.iter().enumerate().position(has_its_version);
        if let Some(owner) = self.owner_of(job).or_else(by_version) {
            attempt::note_migration(
                observed,
                &mut self.releases[owner],
                job,
                backup.filter(|_| owner == 0),
            );
        }
    }

    fn owner_of(&self, job: &Job) -> Option<usize> {
        let is_its = |attempt: &MigrationAttempt| attempt.job == job.object.uid();
        self.releases
            .iter()
            .position(|it| it.record.attempt.as_ref().is_some_and(is_its))
    }

    /// Gives each release its state. `state` is the newest one's by its phase, and `has_template`
    /// says that the Deployment has that release's template.
    pub fn close(
        &self,
        observed: &Observed,
        state: Option<ReleaseState>,
        has_template: bool,
        job: Option<&Job>,
    ) -> Summary {
        let mut releases = self.releases.clone();
        let rollout = running_deployment(observed).map(Rollout::of);
        let newest = &mut releases[0];
        newest.record.rolled |= has_template;
        newest.record.served |= has_template && rollout.as_ref().is_some_and(Rollout::is_complete);
        newest.state = state.unwrap_or(match &rollout {
            Some(_) if newest.record.served => ReleaseState::Serving,
            Some(rollout) if has_template && rollout.missed_deadline().is_some() => {
                ReleaseState::Failed
            }
            _ => ReleaseState::Rolling,
        });

        let serving = rollout.and_then(|rollout| serving(&releases, &rollout));
        let owner = job.and_then(|job| self.owner_of(job));
        let migrating = owner.filter(|_| job.is_some_and(Job::is_unfinished));
        for (index, release) in releases.iter_mut().enumerate().skip(1) {
            let has_failed = release.state == ReleaseState::Failed
                || release.migration == Some(MigrationResult::Failed);
            release.state = if serving == Some(index) {
                ReleaseState::Serving
            } else if migrating == Some(index) {
                ReleaseState::Migrating
            } else if has_failed {
                ReleaseState::Failed
            } else {
                ReleaseState::Replaced
            };
        }
        let serving = serving.map(|index| Serving {
            release: releases[index].number,
            image: releases[index].image().into(),
        });
        let migration_backup = backups::to_go_back_to(observed, &releases);
        backups::update_pins(&mut releases, observed.inputs.now);
        trim(&mut releases, owner, observed.inputs.now);
        Summary {
            releases,
            serving,
            migration_backup,
        }
    }
}

/// Whether the stored status says that the children were written for this very spec.
fn was_carried_out(observed: &Observed) -> bool {
    let synced = observed.status.condition(ConditionType::Synced);
    observed.application().is_some_and(Object::is_observed)
        && synced.is_some_and(|it| it.status == "True")
}

fn running_deployment<'a>(observed: &Observed<'a>) -> Option<&'a Object> {
    let deployment = observed.own(&names::deployment(observed.name));
    deployment.filter(|live| !pause::is_paused(live))
}

/// For as long as older pods are left, they are those of the last release that was complete.
fn serving(releases: &[Release], rollout: &Rollout) -> Option<usize> {
    if rollout.existing == 0 && rollout.wanted > 0 {
        return None;
    }
    if !rollout.is_up_to_date() {
        return releases.iter().position(|release| release.record.served);
    }
    let rolled = releases.iter().position(|release| release.record.rolled)?;
    (releases[rolled].record.served || rollout.available > 0).then_some(rolled)
}

fn trim(releases: &mut Vec<Release>, owner_of_the_job: Option<usize>, now: Timestamp) {
    let served = releases.iter().find(|it| it.record.served);
    let rolled = releases.iter().find(|it| it.record.rolled);
    let mut lasting: Vec<&Release> = releases
        .iter()
        .take(MOST_RELEASES)
        .chain(served)
        .chain(rolled)
        .collect();
    lasting.extend(owner_of_the_job.map(|index| &releases[index]));
    let pinned = releases
        .iter()
        .rev()
        .filter(|it| backups::is_pinned(it, now));
    lasting.extend(pinned.take(MOST_PINNED));
    if let Some(left) = schema::left_behind(releases) {
        lasting.extend([left.gone_back, left.first()]);
    }
    let numbers: Vec<i64> = lasting.iter().map(|release| release.number).collect();
    releases.retain(|release| numbers.contains(&release.number));
}
