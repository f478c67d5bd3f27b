//! What a child's pods are for. Planners select children by this, and never by their kind.

use super::{Kind, Object, names};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    App,
    Worker,
    /// A CronJob of the user's, or one of its runs.
    ScheduledJob,
    Migration,
    /// The migration on a copy, which has no way to anything real.
    Rehearsal,
    /// A command that a person runs in a pod of the app's.
    Run,
    Database,
    Valkey,
    Backup,
    Restore,
    /// A Job that only looks into the database.
    Inspection,
}

impl Role {
    /// None for an object that has no pods, or that is none of ours.
    pub fn of(object: &Object) -> Option<Self> {
        let app = object.family().unwrap_or_default();
        let is = |child: fn(&str) -> super::Ref| child(app).name == object.name();
        match object.kind {
            Kind::Deployment if is(names::deployment) => Some(Role::App),
            Kind::StatefulSet if is(names::stateful_set) => Some(Role::Database),
            Kind::Cluster if is(names::cluster) => Some(Role::Database),
            Kind::Pod if object.label(names::DATABASE_POD).is_some() => Some(Role::Database),
            Kind::Pod if object.label(names::APP_POD).is_some() => Some(Role::App),
            Kind::Pod => Self::labelled(object.label(names::ROLE)?),
            _ => match object.role_label() {
                Some(label) => Self::labelled(label),
                // It has lost the label that says whose it is.
                None if object.kind == Kind::Deployment => Some(Role::App),
                None => None,
            },
        }
    }

    fn labelled(label: &str) -> Option<Self> {
        match label {
            names::MIGRATION_ROLE => Some(Role::Migration),
            names::REHEARSAL_ROLE => Some(Role::Rehearsal),
            names::RUN_ROLE => Some(Role::Run),
            names::BACKUP_ROLE => Some(Role::Backup),
            names::RESTORE_ROLE | names::RESTORE_FILES_ROLE => Some(Role::Restore),
            names::VALKEY_ROLE => Some(Role::Valkey),
            names::RESTORE_CHECK_ROLE | names::WATCH_ROLE | names::LOGINS_ROLE => {
                Some(Role::Inspection)
            }
            _ if label.starts_with(names::WORKER_ROLE_PREFIX) => Some(Role::Worker),
            _ if label.starts_with(names::CRON_ROLE_PREFIX) => Some(Role::ScheduledJob),
            _ => None,
        }
    }

    /// As opposed to the database, or our scripts.
    pub fn runs_users_code(self) -> bool {
        matches!(
            self,
            Role::App | Role::Worker | Role::ScheduledJob | Role::Migration | Role::Run
        )
    }
}

impl Object {
    pub fn has_role(&self, role: Role) -> bool {
        Role::of(self) == Some(role)
    }

    pub fn runs_users_code(&self) -> bool {
        Role::of(self).is_some_and(Role::runs_users_code)
    }
}
