//! Which release a rollback leads to, and which backup has its data.

use super::Request;
use crate::api::{Release, ReleaseState};
use crate::plan::release::schema;

/// `images` are those of the spec.
pub fn target<'a>(
    releases: &'a [Release],
    images: &[String],
    request: &Request,
) -> Result<&'a Release, String> {
    let Some(newest) = releases.first() else {
        return Err("it has no releases yet".into());
    };
    if let Some(number) = request.to {
        let numbers = Vec::from_iter(releases.iter().map(|it| it.number.to_string())).join(", ");
        let found = releases.iter().find(|it| it.number == number);
        return found.ok_or_else(|| format!("its history has no release {number}, only {numbers}"));
    }
    // An edit that is invalid has begun no release, so the newest one may be the one to go back to.
    let this_one = newest.number + i64::from(newest.images != images);
    // After a revert, the data to go back to is that from before the release that was left.
    let left = schema::left_behind(releases).filter(|_| request.with_data);
    let before = left.as_ref().map_or(this_one, |it| it.first().number);
    let Some(target) = releases
        .iter()
        .find(|it| it.record.served && it.number < before)
    else {
        return Err(match releases.len() {
            1 => "it has no earlier release".into(),
            _ => "no earlier release has served; name one with --to".into(),
        });
    };

    // A second rollback must not lead forward again, nor leave the data of the first one behind.
    let has_gone_back =
        newest.images == images && newest.record.same_images_as.is_some() && left.is_none();
    let later = releases.iter().filter(|it| it.number >= target.number);
    if has_gone_back
        && later
            .into_iter()
            .any(|it| it.first_with_its_images() > newest.first_with_its_images())
    {
        let data = match schema::left_behind(releases) {
            Some(_) => "add --with-data for the data from before the migration, or ",
            None => "",
        };
        return Err(format!(
            "release {} has gone back to {} already, and is {}; {data}name a release with --to",
            newest.number,
            newest.image(),
            newest.state
        ));
    }
    Ok(target)
}

/// The release of the first migration after `target`, whose backup has none of the later changes.
pub fn first_migration<'a>(
    releases: &'a [Release],
    target: &Release,
    request: &Request,
) -> Result<&'a Release, String> {
    let number = target.number;
    let later = releases.iter().rev().filter(|it| it.number > number);
    let migrated: Vec<&Release> = later.clone().filter(|it| it.record.migration_ran).collect();
    // The status may not know yet that it has started.
    let starting = later.clone().find(|it| it.state == ReleaseState::Migrating);
    if let Some(release) = starting.filter(|_| migrated.is_empty()) {
        return Err(format!(
            "the migration of release {} is about to start, so try again in a moment; if `app-reconciler status` \
             says that its pod cannot start, leave --with-data out",
            release.number
        ));
    }
    let Some(first) = migrated.first() else {
        return Err(format!(
            "no migration has run since release {number}, so leave --with-data out"
        ));
    };
    // A revert that has run the old migration again has changed nothing.
    let of_other_images = Vec::from_iter(migrated.iter().filter(|it| it.images != target.images));
    if request.to.is_none() && of_other_images.len() > 1 {
        let choices = Vec::from_iter(of_other_images.iter().map(|it| choice(releases, it)));
        return Err(format!(
            "several migrations have run since release {number} served; choose {}",
            choices.join("; or ")
        ));
    }
    let between = later.filter(|it| it.number < first.number).count();
    if usize::try_from(first.number - number - 1) != Ok(between) {
        return Err(format!(
            "the history no longer has every release after {number}; {BY_HAND}"
        ));
    }
    if first.record.database != target.record.database {
        return Err(format!(
            "release {} was on another database than release {number}, which may still have its own; set dbname back, or {BY_HAND}",
            first.number
        ));
    }
    if first.backup_time.is_none() {
        return Err(format!(
            "no backup was taken before the migration of release {}; {BY_HAND}",
            first.number
        ));
    }
    Ok(first)
}

const BY_HAND: &str = "choose one that `app-reconciler backups` lists, and give it in restore.backup with a new dbname";

fn choice(releases: &[Release], migrated: &Release) -> String {
    let before = releases
        .iter()
        .find(|it| it.number < migrated.number)
        .map_or(0, |it| it.number);
    let backup = match (&migrated.backup, &migrated.backup_time) {
        (Some(name), _) => name.clone(),
        (None, Some(time)) => format!("the backup of {}", time.0),
        (None, None) => "no backup".into(),
    };
    format!(
        "--to {before}, with {backup} from before {}",
        migrated.image()
    )
}
