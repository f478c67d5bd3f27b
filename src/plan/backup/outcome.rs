//! How a backup's or a restore's Job ended.
//!
//! A failure is told by its exit code, and a success by the pod's termination message. Only the
//! fixed forms below are taken from that, since whatever else a container prints may hold rows.

use k8s_openapi::jiff::Timestamp;
use k8s_openapi::jiff::civil::DateTime;
use k8s_openapi::jiff::tz::TimeZone;

use crate::objects::{Object, PodState};
use crate::plan::job::{Ending, Job};

const TIME_FORM: &str = "%Y%m%dT%H%M%SZ";

/// The codes of `scripts/exit-codes.sh`.
const CAUSES: [(i32, &str); 14] = [
    (10, "it cannot connect to the database"),
    (11, "pg_dump did not finish"),
    (12, "the dump does not restore"),
    (13, "the node has too little scratch space for it"),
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
        "the source has no such backup; check before, from and the place, or remove restore",
    ),
    (
        19,
        "the backup has extensions that the login cannot create; add them to extensions",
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
        "FORCE ROW LEVEL SECURITY hides rows from the login; give it BYPASSRLS",
    ),
    (
        23,
        "another user wrote the claim's files; add that user's group to \
         podSecurityContext.supplementalGroups",
    ),
];

/// What the last step of a Job that succeeded has said.
#[derive(Debug, PartialEq)]
pub enum Report {
    NoTables,
    HasTables,
    /// With the backup's path below its place, as for the next.
    Stored {
        name: String,
        time: Timestamp,
    },
    Restored {
        name: String,
    },
    /// The other logins that have a password and may be ours.
    Logins(Vec<String>),
}

/// None if the pod that succeeded is gone.
pub fn report(pods: &[Object]) -> Option<Report> {
    // A pod that was killed after its commit has restored, and the next one only found the tables.
    let mut all = messages(pods, |_| true).filter_map(|message| read_report(&message));
    let restored = all.find(|report| matches!(report, Report::Restored { .. }));
    restored.or_else(|| messages(pods, |code| code == 0).find_map(|message| read_report(&message)))
}

fn read_report(message: &str) -> Option<Report> {
    let message = message.trim_end();
    let (word, name) = message.split_once(' ').unwrap_or((message, ""));
    match word {
        "no-tables" => Some(Report::NoTables),
        "has-tables" => Some(Report::HasTables),
        "stored" => time_of(name).map(|time| Report::Stored {
            name: name.into(),
            time,
        }),
        "restored" => time_of(name).map(|_| Report::Restored { name: name.into() }),
        "logins" => Some(Report::Logins(
            name.split_whitespace().filter_map(from_hex).collect(),
        )),
        _ => None,
    }
}

fn from_hex(digits: &str) -> Option<String> {
    let byte = |index: usize| u8::from_str_radix(digits.get(index..index + 2)?, 16).ok();
    let bytes: Option<Vec<u8>> = (0..digits.len()).step_by(2).map(byte).collect();
    String::from_utf8(bytes?).ok()
}

/// None unless `name` has the form of a backup's.
fn time_of(name: &str) -> Option<Timestamp> {
    let (folder, file) = name.rsplit_once('/')?;
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-./".contains(c);
    if folder.len() > 200 || !folder.chars().all(is_plain) {
        return None;
    }
    let time = DateTime::strptime(TIME_FORM, file.strip_suffix(".dump")?).ok()?;
    TimeZone::UTC.to_timestamp(time).ok()
}

pub fn time_in_a_name(time: Timestamp) -> String {
    time.strftime(TIME_FORM).to_string()
}

/// The termination messages of the containers whose exit code `is_chosen`.
fn messages(pods: &[Object], is_chosen: fn(i32) -> bool) -> impl Iterator<Item = String> {
    let of_pod = move |pod: &Object| {
        let state = PodState::of(pod);
        let ends = state
            .containers()
            .filter_map(|it| it.state.as_ref()?.terminated.as_ref());
        let ends = ends.filter(|end| is_chosen(end.exit_code));
        Vec::from_iter(ends.filter_map(|end| end.message.clone()))
    };
    pods.iter().flat_map(of_pod)
}

pub fn named_exit_codes() -> Vec<i32> {
    CAUSES.iter().map(|(code, _)| *code).collect()
}

/// The cause and the fix, and the command that shows the log.
pub fn explain(job: &Job, ending: &Ending) -> String {
    const LACKS_EXTENSIONS: i32 = 19;
    const KILLED: i32 = 137;
    let (container, code) = match ending {
        Ending::Exit { container, code } => (container, *code),
        Ending::TimedOut => return "it did not end within 12 hours".into(),
        Ending::GaveUp(cause) => return format!("it could not start: {cause}"),
        Ending::Evicted | Ending::Other(_) => {
            return "its pods were killed or evicted again and again; it may need more memory, \
                    or more scratch space on the node"
                .into();
        }
    };
    let mut cause = match CAUSES.iter().find(|(known, _)| *known == code) {
        Some((_, cause)) => cause.to_string(),
        None if code == KILLED => "it was killed, perhaps for memory".into(),
        None => format!("it exited with code {code}"),
    };
    if code == LACKS_EXTENSIONS
        && let Some(names) = messages(job.pods(), |code| code == LACKS_EXTENSIONS)
            .find_map(|it| missing_extensions(&it))
    {
        cause += &format!(": {names}");
    }
    let (namespace, name) = (job.object.namespace(), job.object.name());
    format!("{cause}; `kubectl logs -n {namespace} job/{name} -c {container}` shows its log")
}

fn missing_extensions(message: &str) -> Option<String> {
    let is_plain = |name: &&str| {
        name.len() < 64
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    };
    let names = message.strip_prefix("lacks ")?.split_whitespace();
    let names: Vec<&str> = names.filter(is_plain).take(20).collect();
    (!names.is_empty()).then(|| names.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_fixed_forms_are_taken_from_a_termination_message() {
        let name = "ns/shop/7-16384/20260301T140000Z.dump";
        let time = "2026-03-01T14:00:00Z".parse().unwrap();
        let stored = Report::Stored {
            name: name.into(),
            time,
        };
        assert_eq!(read_report(&format!("stored {name}")), Some(stored));
        for message in [
            "restored",
            "restored SECRET/20260301T140000Z.dump",
            "restored ns/20260301T140000Z.dump SECRET",
            "ERROR: a row",
        ] {
            assert_eq!(read_report(message), None, "{message}");
        }
        let names = missing_extensions("lacks cube (SECRET) uuid-ossp\n");
        assert_eq!(names.as_deref(), Some("cube, uuid-ossp"));
    }
}
