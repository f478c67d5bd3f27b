//! What a migration is run for, and whether it still has to be.

use serde_json::Value;

use crate::api::{Migrate, MigrateWhen, MigrationMarks, Notice, NoticeReason};
use crate::objects::names;
use crate::plan::job::{Job, State};
use crate::plan::model::{Observed, hash, pod};
use crate::plan::spec::App;

/// How many sets of images are remembered as migrated.
const MOST_IMAGES: usize = 50;

/// The user's template, together with `migrate` and the database.
pub struct Version {
    pub id: String,
    /// What 0.2.0 stored for this version, when `backupFirst` was a part of it.
    earlier_ids: [String; 2],
    /// A hash of the part that counts under `when: NewImage`.
    pub images: String,
    pub marks: MigrationMarks,
    /// A hash of its database.
    database: String,
}

impl Version {
    /// `backup` is the one that the database was restored from, which makes it another database.
    pub fn of(app: &App, database: Option<(&str, &str)>, backup: Option<&str>) -> Option<Self> {
        let spec = app.spec.migrate.as_ref()?;
        let migrate_with = |backup_first: Option<bool>| Migrate {
            backup_first,
            when: None,
            stop_first: None,
            rehearse: None,
            accept: None,
            rehearsal_secrets: None,
            ..spec.clone()
        };
        let id_with = |backup_first: Option<bool>| {
            let id = hash(
                "",
                &(
                    app.template_and_files(),
                    migrate_with(backup_first),
                    database,
                ),
            );
            match backup {
                Some(backup) => hash("", &(id, backup)),
                None => id,
            }
        };
        let own_containers = spec
            .template
            .iter()
            .flat_map(|template| pod::containers(template));
        let own_programs: Vec<[&Value; 3]> = own_containers
            .map(|it| [&it["image"], &it["command"], &it["args"]])
            .filter(|program| program.iter().any(|part| !part.is_null()))
            .collect();
        let program = (
            pod::images(app.template()),
            &spec.command,
            &spec.args,
            own_programs,
        );
        let marks = MigrationMarks {
            version: hash("", &(app.template_and_files(), migrate_with(None))),
            images: hash("", &program),
        };
        let database = hash("", &(database, backup));
        Some(Self {
            id: id_with(None),
            earlier_ids: [Some(true), Some(false)].map(id_with),
            images: images_on(&database, &marks),
            marks,
            database,
        })
    }

    pub fn is(&self, stored: Option<&str>) -> bool {
        let mut ids = self.earlier_ids.iter().chain([&self.id]);
        ids.any(|id| stored == Some(id))
    }

    pub fn is_that_of(&self, job: &Job) -> bool {
        self.is(job.annotation(names::VERSION))
    }
}

fn images_on(database: &str, marks: &MigrationMarks) -> String {
    hash("", &(&marks.images, database))
}

/// What has succeeded, for the status.
pub struct Migrated {
    pub version: Option<String>,
    pub images: Vec<String>,
    /// Whether the spec's version still needs its migration.
    pub is_due: bool,
}

impl Migrated {
    /// `restored` is what had been migrated on the data that has only just been restored.
    pub fn of(
        app: &App,
        observed: &Observed,
        version: Option<&Version>,
        job: Option<&Job>,
        restored: Option<&MigrationMarks>,
    ) -> Self {
        let status = &observed.status;
        let mut migrated = Self {
            version: status.migrated_version.clone(),
            images: status.migrated_images.clone(),
            is_due: false,
        };
        let is_on_record = |job: &Job| {
            let mut attempts = status
                .releases
                .iter()
                .filter_map(|it| it.record.attempt.as_ref());
            attempts.any(|attempt| attempt.job == job.object.uid() && attempt.ended)
        };
        if let Some(job) = job.filter(|job| job.state == State::Succeeded && !is_on_record(job)) {
            migrated.version = job.annotation(names::VERSION).map(String::from);
            job.annotation(names::IMAGES)
                .inspect(|images| migrated.add(images));
        }
        let Some(version) = version else {
            migrated.version = None;
            return migrated;
        };

        if let Some(marks) = restored {
            migrated.add(&images_on(&version.database, marks));
            if marks.version == version.marks.version {
                migrated.version = Some(version.id.clone());
            }
        }
        if version.is(migrated.version.as_deref()) {
            migrated.add(&version.images);
        } else if is_only_for_new_images(app) && migrated.images.contains(&version.images) {
            migrated.version = Some(version.id.clone());
        } else {
            migrated.is_due = true;
        }
        migrated
    }

    fn add(&mut self, images: &str) {
        if !self.images.iter().any(|known| known == images) {
            self.images.insert(0, images.into());
            self.images.truncate(MOST_IMAGES);
        }
    }
}

fn is_only_for_new_images(app: &App) -> bool {
    app.spec.migrate.as_ref().and_then(|it| it.when) == Some(MigrateWhen::NewImage)
}

/// Images are compared as text, so a new build under the same name would get no migration.
pub fn moving_tag(app: &App) -> Option<Notice> {
    if !is_only_for_new_images(app) {
        return None;
    }
    let moves = |image: &String| {
        let name_and_tag = image.rsplit('/').next().unwrap_or_default();
        !name_and_tag.contains(':') || name_and_tag.ends_with(":latest")
    };
    let own_images = app
        .spec
        .migrate
        .iter()
        .flat_map(|it| &it.template)
        .flat_map(|it| pod::images(it));
    let mut images = pod::images(app.template()).into_iter().chain(own_images);
    let image = images.find(|image| !image.is_empty() && moves(image))?;
    let message = format!(
        "migrate.when is NewImage, so a new build of {image} gets no migration, since its name \
         stays the same; give it a tag that names the build, or a digest"
    );
    Some(Notice::new(NoticeReason::MovingTag, message))
}
