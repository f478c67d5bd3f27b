//! Which of the backups from before migrations the history rests on.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;

use super::schema;
use crate::api::{MigrationBackup, Release};
use crate::plan::model::Observed;

/// For so many releases that changed an image, the backup from before the first attempt stays.
const KEPT_RELEASES: usize = 3;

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

/// The times of the backups that a new one must not replace. None for all of them, where the
/// history does not say which those are.
pub fn spared(releases: &[Release]) -> Option<Vec<Timestamp>> {
    let has_new_images = |pair: &&[Release]| pair[0].images != pair[1].images;
    let with_new_images = releases
        .windows(2)
        .filter(has_new_images)
        .map(|pair| &pair[0]);
    let latest = with_new_images
        .filter(|it| it.backup_time.is_some())
        .take(KEPT_RELEASES);
    let has_failed = releases.iter().take_while(|it| !it.record.served);
    let needed: Vec<&Release> = latest.chain(has_failed).chain(chosen(releases)).collect();
    // A time with no name is not the one in the file's name.
    if releases.len() < 2
        || needed
            .iter()
            .any(|it| it.backup_time.is_some() && it.backup.is_none())
    {
        return None;
    }
    let times = needed
        .iter()
        .filter_map(|it| Some(it.backup_time.as_ref()?.0));
    Some(Vec::from_iter(times.collect::<BTreeSet<_>>()))
}
