//! Which of the backups from before migrations the history rests on.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::history::Summary;
use super::schema;
use super::standing::Standing;
use crate::api::{MigrationBackup, MigrationResult, Pin, Release, ReleaseState};
use crate::objects::Object;
use crate::plan::backup::Facts;
use crate::plan::model::{Observed, tag};

const PIN_TIME: SignedDuration = SignedDuration::from_hours(7 * 24);

/// For `status.database.migrationBackup`.
pub fn to_go_back_to(observed: &Observed, releases: &[Release]) -> Option<MigrationBackup> {
    let stored = observed
        .status
        .database
        .as_ref()
        .and_then(|it| it.migration_backup.clone());
    let is_news = |release: &&Release| {
        stored
            .as_ref()
            .is_none_or(|it| it.time != release.backup_time)
    };
    match chosen(releases).filter(is_news) {
        Some(release) => Some(MigrationBackup {
            time: release.backup_time.clone(),
            version: release.record.version.clone(),
        }),
        None => stored,
    }
}

/// After several attempts, only the first one's backup is sure to hold none of their damage.
fn chosen(releases: &[Release]) -> Option<&Release> {
    let with_backup = releases.iter().position(|it| it.backup_time.is_some());
    let first_of_its_series = with_backup.map(|newest| {
        let failed_before = releases[newest + 1..]
            .iter()
            .take_while(|it| !it.record.served);
        let tried = failed_before.filter(|it| it.record.migration_ran && it.backup_time.is_some());
        tried.last().unwrap_or(&releases[newest])
    });
    let named = schema::left_behind(releases).map(|it| it.first());
    named.or(first_of_its_series)
}

/// For a backup that is about to be taken for the newest release. See `retention.awk`.
pub fn first_of(application: &Object, releases: &[Release]) -> Option<String> {
    let newest = &releases[0];
    let has_had_the_data = |it: &&Release| it.record.migration_ran || it.record.rolled;
    let last = releases[1..].iter().find(has_had_the_data);
    let has_new_images = last.is_none_or(|last| last.images != newest.images);
    (has_new_images && !newest.record.migration_ran)
        .then(|| format!("{}-{}", newest.number, application.uid()))
}

/// Pins the backups of the releases that went wrong, and has each pin end a week after a later
/// release has begun to serve. An ended pin stays on its release, so that it is not set again.
pub fn update_pins(releases: &mut [Release], now: Timestamp) {
    let named = schema::left_behind(releases).map(|it| it.first().number);
    let served = releases
        .iter()
        .find(|it| it.record.served)
        .map(|it| it.number);
    for (index, release) in releases.iter_mut().enumerate() {
        let has_failed = release.state == ReleaseState::Failed
            || release.migration == Some(MigrationResult::Failed)
            || index > 0 && is_half_way(release);
        if release.backup_time.is_none() {
            continue;
        }
        let is_named = named == Some(release.number);
        if has_failed || is_named {
            release.record.pin.get_or_insert_default();
        }
        if let Some(pin @ Pin { until: None }) = &mut release.record.pin
            && served > Some(release.number)
        {
            let whole_seconds = Timestamp::from_second(now.as_second());
            pin.until = whole_seconds
                .and_then(|now| now.checked_add(PIN_TIME))
                .ok()
                .map(Time);
        }
    }
}

pub fn is_pinned(release: &Release, now: Timestamp) -> bool {
    let pin = release.record.pin.as_ref();
    pin.is_some_and(|pin| pin.until.as_ref().is_none_or(|until| now < until.0))
}

/// Its migration has touched the data, and it has not come to serve.
fn is_half_way(release: &Release) -> bool {
    release.record.migration_ran && !release.record.served
}

impl Standing<'_> {
    /// What the backups' Jobs have to know of this history.
    pub fn facts<'s>(&self, summary: &'s Summary) -> Facts<'s> {
        let releases = &summary.releases;
        // It may be stopped for the migration that this backup comes before.
        let serving = releases.iter().find(|it| it.record.served);
        let on_this_database = serving.filter(|it| it.record.database == self.database_in_force());
        let marks = on_this_database.and_then(|it| it.record.migrated.as_ref());
        Facts {
            serving,
            migrated: self.wanted.name_in_force.as_deref().map(tag).zip(marks),
            pins: pins(releases),
            first_served: self.first_served(releases),
        }
    }

    fn first_served(&self, releases: &[Release]) -> Option<Timestamp> {
        let first = releases.iter().rfind(|it| it.record.served)?;
        let is_trimmed = releases.last()?.number > 1;
        match is_trimmed {
            true => self.app.object.created(),
            false => Some(first.start_time.as_ref()?.0),
        }
    }
}

fn pins(releases: &[Release]) -> Vec<(Timestamp, Option<Timestamp>)> {
    let named = schema::left_behind(releases).map(|it| it.first().number);
    let pin = |release: &Release| {
        // A backup that the status tells people to go back to has to be there.
        let is_needed = named == Some(release.number)
            || release.number == releases[0].number && is_half_way(release);
        let until = match &release.record.pin {
            _ if is_needed => None,
            Some(pin) => pin.until.as_ref().map(|it| it.0),
            None => return None,
        };
        Some((release.backup_time.as_ref()?.0, until))
    };
    releases.iter().filter_map(pin).collect()
}
