//! Why a backup's or a restore's Job has failed, in words. Its exit code tells that.

use super::outcome::{self, Report, messages, time_of};
use crate::objects::{Object, PodState};
use crate::plan::job::{Ending, Job};

/// The codes of `scripts/exit-codes.sh`.
const CAUSES: [(i32, &str); 24] = [
    (
        10,
        "it cannot connect to the database, or its login is refused",
    ),
    (11, "pg_dump did not finish"),
    (12, "the dump does not restore"),
    (13, NO_SCRATCH_SPACE),
    (
        14,
        "the storage is full; raise backup.size or the remote's quota",
    ),
    (
        15,
        "the storage refuses the login; check the keys in the secret",
    ),
    (
        16,
        "the secret does not define the remote; give it RCLONE_CONFIG_<NAME>_TYPE",
    ),
    (
        17,
        "the storage cannot be reached or used; check the remote and its secret",
    ),
    (
        18,
        "the source has no such backup; check backup, before, from and the place",
    ),
    (
        19,
        "the backup has extensions that the login cannot create; have a superuser create them, or add them to extensions",
    ),
    (
        20,
        "the database's volume is too small for it; raise disksize",
    ),
    (
        21,
        "it has too many tables for this server; raise max_locks_per_transaction in parameters",
    ),
    (
        22,
        "a row-level policy hides rows from the login; give it BYPASSRLS",
    ),
    (
        23,
        "another user wrote the claim's files; add that user's group to \
          podSecurityContext.supplementalGroups",
    ),
    (
        24,
        "the bucket does not exist; correct its name in remote, or create it",
    ),
    (25, "the image is of another major version than the server"),
    (
        26,
        "the login lacks a right, or the server a role, that it needs; grant or create what the log \
          names",
    ),
    (
        27,
        "the dump does not restore, because a function that a constraint, a column, an index or a \
          materialized view calls cannot find what it names; give that function a SET search_path, or \
          put the setting that it reads into parameters",
    ),
    (
        28,
        "the dump does not restore, because rows break a constraint; correct them, or make it NOT VALID",
    ),
    (
        29,
        "the image lacks an extension, a library or a locale of the database, or does not take a \
          parameter; use one that has it",
    ),
    (
        30,
        "the database that the app used at that time has no backup from then or earlier; name one \
          in restore.backup",
    ),
    (
        31,
        "the app's user may not read or write some of the files; give them to that user, or name it with runAsUser in spec.template",
    ),
    (32, "restic failed"),
    (33, "a volume is too small for its files; raise its size"),
];

const NO_SCRATCH_SPACE: &str = "the pod has too little disk for its scratch space; give it \
    ephemeral-storage in resources, or a volume named work in backup.template";

pub fn named_exit_codes() -> Vec<i32> {
    CAUSES.iter().map(|(code, _)| *code).collect()
}

pub fn named_cause(code: i32) -> Option<&'static str> {
    CAUSES
        .iter()
        .find(|(known, _)| *known == code)
        .map(|(_, cause)| *cause)
}

/// The cause and the fix, and the command that shows the log.
pub fn explain(job: &Job, ending: &Ending) -> String {
    match outcome::report(job.pods()) {
        Some(Report::Stored { name, .. }) => format!(
            "the dump is stored as {name}, but not all of the files: {}",
            cause_and_fix(job, ending)
        ),
        _ => cause_and_fix(job, ending),
    }
}

/// By a step's exit code, and the termination messages of its pod.
pub fn cause(code: i32, message: &str) -> String {
    const KILLED: i32 = 137;
    let cause = match named_cause(code) {
        Some(cause) => cause.to_string(),
        None if code == KILLED => "it was killed, perhaps for memory".into(),
        None => format!("it exited with code {code}"),
    };
    format!("{cause}{}", Details::read(message))
}

fn cause_and_fix(job: &Job, ending: &Ending) -> String {
    let last_pod = job.pods().iter().max_by_key(|pod| pod.created());
    if last_pod.is_some_and(was_evicted_for_disk) {
        return format!("it was evicted, since {NO_SCRATCH_SPACE}");
    }
    let (container, code) = match ending {
        Ending::Exit { container, code } => (container.as_str(), *code),
        Ending::TimedOut => return "it did not end within 12 hours".into(),
        Ending::GaveUp(cause) => return format!("it could not start: {cause}"),
        Ending::Evicted | Ending::Other(_) => {
            return "its pods were killed or evicted again and again; it may need more memory, \
                    or more disk for scratch space"
                .into();
        }
    };
    let message: String = messages(job.pods(), |_| true).map(|it| it + "\n").collect();
    let details = Details::read(&message);
    let cause = cause(code, &message);
    let is_about_the_files = (31..=33).contains(&code);
    let container = if details.kept.is_some() && !is_about_the_files {
        "dump"
    } else {
        container
    };
    let (namespace, name) = (job.object.namespace(), job.object.name());
    format!("{cause}; `kubectl logs -n {namespace} job/{name} -c {container}` shows its log")
}

/// By the kubelet's words for a limit on the pod, on a volume, and for a node that runs short.
pub fn was_evicted_for_disk(pod: &Object) -> bool {
    let message = pod.text("/status/message").to_lowercase();
    let is_about_disk = ["ephemeral", "emptydir", "diskpressure"]
        .iter()
        .any(|it| message.contains(it));
    PodState::of(pod).was_evicted() && is_about_disk
}

/// What a step that fails adds in its termination message.
#[derive(Default)]
struct Details<'a> {
    extensions: Vec<&'a str>,
    server: Option<u32>,
    /// The newest backups that there are.
    there: Vec<&'a str>,
    /// The dump that could not be verified.
    kept: Option<&'a str>,
}

impl<'a> Details<'a> {
    fn read(message: &'a str) -> Self {
        let is_plain = |name: &&str| {
            name.len() < 64
                && name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
        };
        let mut details = Self::default();
        for line in message.lines().filter_map(|line| line.split_once(' ')) {
            match line {
                ("lacks", names) => {
                    details.extensions =
                        names.split_whitespace().filter(is_plain).take(20).collect();
                }
                ("server", major) => details.server = major.parse().ok(),
                ("there", name) if time_of(name).is_some() => details.there.push(name),
                ("kept", name) if time_of(name).is_some() => details.kept = Some(name),
                _ => {}
            }
        }
        details
    }
}

impl std::fmt::Display for Details<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        if !self.extensions.is_empty() {
            write!(f, ": {}", self.extensions.join(", "))?;
        }
        if let Some(major) = self.server {
            write!(f, "; set spec.database.spec.image to postgres:{major}")?;
        }
        if !self.there.is_empty() {
            write!(f, "; the newest that there are: {}", self.there.join(", "))?;
        }
        match self.kept {
            Some(name) => write!(f, "; the dump is kept as {name}"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::objects::Kind;

    #[test]
    fn only_fixed_forms_are_taken_from_a_failure() {
        let message = "lacks cube (SECRET) uuid-ossp\nserver SECRET\nthere SECRET\nkept SECRET";
        assert_eq!(Details::read(message).to_string(), ": cube, uuid-ossp");
    }

    #[test]
    fn an_eviction_for_scratch_space_names_the_disk() {
        let killed = Ending::Exit {
            container: "dump".into(),
            code: 137,
        };
        let job = Object::new(Kind::Job, json!({}));
        for (message, names_the_disk) in [
            (
                "Pod ephemeral local storage usage exceeds the total limit of containers 1Gi. ",
                true,
            ),
            (
                "Usage of EmptyDir volume \"work\" exceeds the limit \"1Gi\". ",
                true,
            ),
            ("The node was low on resource: ephemeral-storage. ", true),
            ("The node was low on resource: memory. ", false),
        ] {
            let status = json!({"phase": "Failed", "reason": "Evicted", "message": message});
            let pods = [Object::new(Kind::Pod, json!({"status": status}))];
            let words = explain(&Job::with_pods(&job, &pods), &killed);
            assert_eq!(words.contains("disk"), names_the_disk, "{words}");
            assert_eq!(words.contains("memory"), !names_the_disk, "{words}");
        }
    }
}
