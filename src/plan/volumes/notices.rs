//! What is worth knowing about the app's volumes.

use super::{User, Volume};
use crate::api::{Notice, NoticeReason};
use crate::objects::names;
use crate::plan::claims;
use crate::plan::model::Observed;
use crate::plan::spec::App;

pub fn of(app: &App, observed: &Observed, volumes: &[Volume]) -> Vec<Notice> {
    let mut notices = Vec::from_iter(one_node(volumes));
    notices.extend(volumes.iter().filter_map(|it| not_backed_up(app, it)));
    notices.extend(unknown_user(app, volumes));
    notices.extend(
        volumes
            .iter()
            .filter_map(|it| after_the_restore(observed, it)),
    );
    for claim in claims::with_role(observed, names::VOLUME_ROLE) {
        let target = claim.to_ref();
        if !claim.is_deleting() && volumes.iter().all(|it| *it.target() != target) {
            let message = format!(
                "{target} has left the spec, and is kept with its files, which no backup takes; a \
                 volume of its former name gets them back, and `kubectl delete -n {} {}` destroys them",
                observed.namespace(),
                target.for_kubectl()
            );
            notices.push(Notice::new(NoticeReason::Kept, message));
        }
    }
    notices
}

fn one_node(volumes: &[Volume]) -> Option<Notice> {
    let volume = volumes.iter().find(|it| it.needs_one_node())?;
    let message = format!(
        "the volume {} is ReadWriteOnce, so all pods of the app, its workers and its Jobs go to one node",
        volume.spec.name
    );
    Some(Notice::new(NoticeReason::OneNode, message))
}

fn not_backed_up(app: &App, volume: &Volume) -> Option<Notice> {
    let cause = if !volume.spec.wants_backups() {
        "it has backup: false"
    } else if app.backups.is_none() {
        "files go with the database's backups, and spec.database.spec.backup is not set"
    } else {
        return None;
    };
    let message = format!(
        "the volume {} is in no backup, because {cause}",
        volume.spec.name
    );
    Some(Notice::new(NoticeReason::NotBackedUp, message))
}

fn unknown_user(app: &App, volumes: &[Volume]) -> Option<Notice> {
    let is_backed_up = app.backups.is_some() && volumes.iter().any(|it| it.spec.wants_backups());
    let message = "the template has no runAsUser, so backups read the volumes by their group: they fail \
                   on a file that only its owner may read, and a restore gives files to another owner; \
                   set runAsUser in spec.template.spec.securityContext to the image's user";
    (is_backed_up && User::of(app).is_out_of_reach())
        .then(|| Notice::new(NoticeReason::UnknownUser, message))
}

fn after_the_restore(observed: &Observed, volume: &Volume) -> Option<Notice> {
    let message = format!(
        "after the restore, {}; `kubectl annotate -n {} {} {}-` ends this notice",
        volume.annotation(names::FILES_REMARKS)?,
        observed.namespace(),
        volume.target().for_kubectl(),
        names::FILES_REMARKS
    );
    Some(Notice::new(NoticeReason::NotRestored, message))
}
