//! What a release waits for.

use std::time::Duration;

use super::pod;
use crate::objects::{Kind, Ref, names};

#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    /// Something that the pods would be given cannot be had.
    Settings,
    /// With the StatefulSet or the Cluster.
    Database(Ref),
    StoppedDatabase,
    Valkey(Ref),
    /// A volume's claim that is still to be made.
    Claim(Ref),
    /// A Secret or a ConfigMap that the template names, and that does not exist.
    Reference(Ref),
    /// For this much longer.
    Password(Duration),
    /// The Job's name is taken, or Jobs cannot be read.
    JobName(Ref),
    EarlierMigration(Ref),
    /// A Job of ours that is being deleted.
    Cancelled(Ref),
    /// The pod of a Job that was deleted.
    LeftoverPod(Ref),
    /// With the backup's Job, like the next.
    Dump(Ref),
    Backup(Ref),
    /// With the migration's Job, whose sidecar waits for a dump that is none of our Jobs.
    Lock(Ref),
    Data,
    /// With a workload or a pod that still runs the user's code.
    Pods(Ref),
}

impl Wait {
    /// Continues "it waits": for which object, why that is not done, and how to end the wait.
    pub fn explain(&self, namespace: &str) -> String {
        let delete = |object: &Ref| {
            let kind = object.kind.to_string().to_lowercase();
            format!("`kubectl delete {kind} -n {namespace} {}`", object.name)
        };
        match self {
            Wait::Settings => {
                "for the app's settings and secrets; the other conditions say what is missing"
                    .into()
            }
            Wait::Database(server) => format!(
                "for the database, since {server} is not ready with its present settings; DatabaseReady says why"
            ),
            Wait::Valkey(server) => format!(
                "for Valkey, since {server} is not ready with its present settings; ValkeyReady says why"
            ),
            Wait::Claim(claim) => {
                format!("until {claim} is made; if it cannot be, Synced says why")
            }
            Wait::Reference(source) => {
                format!("for {source}, which the template names; create it, or correct the name")
            }
            Wait::StoppedDatabase => "for the database, which is stopped; raise clustersize".into(),
            Wait::Password(_) => {
                "up to two minutes for the new password to reach the database".into()
            }
            Wait::JobName(job) => format!("until {job} can be made; Synced says why it cannot"),
            Wait::EarlierMigration(job) => format!(
                "for an earlier version's migration to end; {job} has started, so only {} \
                 interrupts it",
                delete(job)
            ),
            Wait::Cancelled(job) => format!("for the earlier {job} to go, which takes a moment"),
            Wait::LeftoverPod(pod) => format!(
                "for an earlier Job's pod {} to end; {} ends it",
                pod.name,
                delete(pod)
            ),
            Wait::Dump(job) => format!(
                "for the dump of {job}, since the app's queries would queue behind both; \
                 {} ends that backup",
                delete(job)
            ),
            Wait::Backup(job) => format!(
                "for a backup, which {job} takes; migrate.backupFirst: false goes on without one"
            ),
            Wait::Lock(job) => format!(
                "until no dump of the database runs; `kubectl logs -n {namespace} job/{} -c {}` \
                 names any that does, and says how to end it",
                job.name,
                names::LOCK_CONTAINER
            ),
            Wait::Data => "for the database's data; DatabaseReady says how that stands".into(),
            Wait::Pods(object) => {
                let why = match object.kind {
                    Kind::Job | Kind::Pod => format!("has not ended; {} ends it", delete(object)),
                    _ => "is still being stopped".into(),
                };
                format!("until the app, its workers and its jobs have no pods, and {object} {why}")
            }
        }
    }

    /// When to look again, where no list would tell us that the wait is over.
    pub fn look_again(&self) -> Option<Duration> {
        match self {
            Wait::Password(time) => Some(*time),
            Wait::Reference(_)
            | Wait::LeftoverPod(_)
            | Wait::Dump(_)
            | Wait::Lock(_)
            | Wait::Pods(_) => Some(pod::PATIENCE),
            _ => None,
        }
    }
}
