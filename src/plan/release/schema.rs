//! `SchemaMatches`: whether the spec has gone back to images that a later migration has left behind.

use crate::api::{MigrationResult, Release};
use crate::plan::model::Problem;
use crate::plan::spec::App;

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
    // A database that is still to be filled does not have the app yet.
    let current = releases.iter().find(|it| !it.record.awaits_database);
    let database = &current.or(releases.first())?.record.database;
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

pub fn problem(app: &App, releases: &[Release]) -> Option<Problem> {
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
    let command = format!(
        "run `app-reconciler rollback {} --with-data`, or set a new dbname and",
        app.name
    );
    let elsewhere = match app.has_external_database() {
        true => "name an empty database in the secret and set",
        false => &command,
    };
    message += &match (&first.backup_time, &first.backup) {
        (Some(time), name) => {
            let choice = match name {
                Some(name) => format!("backup: {name}"),
                None => format!("before: \"{}\"", time.0),
            };
            format!(
                "; to get the data from before it, {elsewhere} restore: {{{choice}}} (docs/restoring.md)"
            )
        }
        (None, _) => "; no backup was taken for that release, so go forward again, or restore an \
                      earlier one (docs/restoring.md)"
            .into(),
    };
    Some(Problem::schema(message))
}
