//! `SchemaMatches`: whether the spec has gone back to images that a later migration has left behind.

use crate::api::{MigrationResult, Release};
use crate::plan::model::Problem;

pub struct LeftBehind<'a> {
    pub gone_back: &'a Release,
    /// The releases of newer images whose migrations have run, newest first. There is at least one.
    migrated: Vec<&'a Release>,
}

impl<'a> LeftBehind<'a> {
    /// Its backup is the one that has none of their changes.
    pub fn first(&self) -> &'a Release {
        self.migrated[self.migrated.len() - 1]
    }
}

/// The warning stands until other images have migrated or serve, or the database is another.
pub fn left_behind(releases: &[Release]) -> Option<LeftBehind<'_>> {
    let database = &releases.first()?.record.database;
    let on_it = || releases.iter().filter(|it| it.record.database == *database);
    for gone_back in on_it() {
        let is_newer = |other: &&Release| {
            other.record.migration_ran
                && other.number < gone_back.number
                && other.first_with_its_images() > gone_back.first_with_its_images()
        };
        let migrated: Vec<&Release> = on_it().filter(is_newer).collect();
        if !migrated.is_empty() {
            return Some(LeftBehind {
                gone_back,
                migrated,
            });
        }
        if gone_back.migration == Some(MigrationResult::Succeeded) || gone_back.record.served {
            break;
        }
    }
    None
}

pub fn problem(releases: &[Release]) -> Option<Problem> {
    let left = left_behind(releases)?;
    let first = left.first();
    let how = match first.migration {
        Some(MigrationResult::Succeeded) => "has run",
        Some(MigrationResult::Failed) => "has run in part",
        None => "has begun",
    };
    let mut message = format!(
        "the migration of release {} ({}) {how} on this database, so its schema may not suit {}",
        first.number,
        first.image(),
        left.gone_back.image()
    );
    if left.migrated.len() > 1 {
        message += ", and status.releases has later ones that ran too";
    }
    message += &match (&first.backup_time, &first.backup) {
        (Some(time), name) => format!(
            "; to get the data from before it, which is in {}, set a new dbname and \
             restore: {{before: \"{}\"}} (docs/restoring.md)",
            name.as_ref()
                .map_or("a backup".into(), |name| format!("the backup {name}")),
            time.0
        ),
        (None, _) => "; no backup was taken for that release, so go forward again, or restore an \
                      earlier one (docs/restoring.md)"
            .into(),
    };
    Some(Problem::schema(message))
}
