//! What a backup's or a restore's Job has reported in its pod's termination message.
//!
//! The first line says what was done, and each later one is a remark. Only the fixed forms below are
//! taken from them, since whatever else a container prints may hold rows.

use k8s_openapi::jiff::Timestamp;

pub use super::failure::{cause, explain, named_cause, was_evicted_for_disk};
use super::remarks::{Remarks, from_hex};
use crate::objects::{Object, PodState, backup_file};

/// What the last step of a Job that succeeded has said.
#[derive(Debug, PartialEq)]
pub enum Report {
    NoTables,
    HasTables,
    /// It has no tables, and neither has the one that the app is leaving.
    NothingLost,
    /// With the backup's path below its place, as for the next.
    Stored {
        name: String,
        time: Timestamp,
        remarks: Remarks,
    },
    Restored {
        name: String,
        remarks: Remarks,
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
    let line = message.lines().next()?;
    let (word, name) = line.split_once(' ').unwrap_or((line, ""));
    let remarks = Remarks::read(message);
    match word {
        "no-tables" => Some(Report::NoTables),
        "has-tables" => Some(Report::HasTables),
        "nothing-lost" => Some(Report::NothingLost),
        "stored" => time_of(name).map(|time| Report::Stored {
            name: name.into(),
            time,
            remarks,
        }),
        "restored" => time_of(name).map(|_| Report::Restored {
            name: name.into(),
            remarks,
        }),
        "logins" => Some(Report::Logins(
            name.split_whitespace().filter_map(from_hex).collect(),
        )),
        _ => None,
    }
}

/// None unless `name` has the form of a backup's.
pub(super) fn time_of(name: &str) -> Option<Timestamp> {
    let (folder, file) = name.rsplit_once('/')?;
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-./".contains(c);
    if folder.len() > 200 || !folder.chars().all(is_plain) {
        return None;
    }
    backup_file::time_of(file)
}

/// The termination messages of the containers whose exit code `is_chosen`.
pub(super) fn messages(
    pods: &[Object],
    is_chosen: fn(i32) -> bool,
) -> impl Iterator<Item = String> {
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
            remarks: Remarks::default(),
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
    }
}
