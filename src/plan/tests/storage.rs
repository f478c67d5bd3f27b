//! Which backups stay, and which one a restore takes. Each is an awk program over a listing.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::process::{Command, Stdio};

use proptest::prelude::{Just, Strategy, prop, prop_oneof, proptest};

pub fn awk(program: &str, variables: &[String], input: &str) -> String {
    let mut awk = Command::new("awk");
    awk.env("LC_ALL", "C").arg("-f");
    awk.arg(format!(
        "{}/src/plan/backup/scripts/{program}.awk",
        env!("CARGO_MANIFEST_DIR")
    ));
    awk.args(variables.iter().flat_map(|it| ["-v", it]));
    let mut child = awk
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(input.as_bytes())
        .unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap()
}

/// Only the order of times matters.
fn time(day: usize) -> String {
    format!("2026{day:04}T000000Z")
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Backup {
    Scheduled,
    Manual,
    /// By 0.2.0, with no record.
    Old,
    /// Before the first attempt of a release with new images, or before any other.
    Release {
        is_first: bool,
        fails: bool,
    },
    Unverified,
    /// It leaves its record and a part of its dump.
    Killed,
}

#[derive(Default)]
struct Storage {
    files: BTreeSet<String>,
    records: BTreeMap<String, String>,
    history: String,
}

impl Storage {
    fn prune(&mut self, new: &str, keep: usize, day: usize) {
        let mut listing = self.history.clone();
        for file in &self.files {
            listing += &format!("file {file}\n");
            listing += self.records.get(file).map_or("", String::as_str);
        }
        let variables = [
            format!("new={new}"),
            format!("keep={keep}"),
            format!("abandoned_before={}", time(day - 1)),
            format!("week_ago={}", time(day - 7)),
        ];
        for line in awk("retention", &variables, &listing).lines() {
            let (action, files) = line.split_once(' ').unwrap();
            for file in files.split_whitespace() {
                match action {
                    "pin" => assert!(self.files.insert(file.into())),
                    _ => assert!(self.files.remove(file), "{line}"),
                }
            }
        }
    }

    fn take(&mut self, backup: Backup, keep: usize, day: usize) {
        self.prune("", keep, day);
        let stem = format!("7-1/{}", time(day));
        let (reason, ending) = match backup {
            Backup::Release { is_first: true, .. } => (format!("migration {day}"), "dump"),
            Backup::Release { .. } => ("migration -".into(), "dump"),
            Backup::Manual => ("manual -".into(), "dump"),
            Backup::Unverified => ("scheduled -".into(), "unverified"),
            Backup::Killed => ("scheduled -".into(), "pod.partial"),
            Backup::Scheduled | Backup::Old => ("scheduled -".into(), "dump"),
        };
        if backup != Backup::Old {
            self.files.insert(format!("{stem}.json"));
            self.records.insert(
                format!("{stem}.json"),
                format!("record {stem} {reason} -\n"),
            );
        }
        self.files.insert(format!("{stem}.{ending}"));
        if backup != Backup::Killed {
            self.prune(&format!("{stem}.{ending}"), keep, day);
        }
    }

    fn days_with(&self, ending: &str) -> BTreeSet<usize> {
        let files = self
            .files
            .iter()
            .filter(|it| it.starts_with("7-1/") && it.ends_with(ending));
        files.map(|file| file[8..12].parse().unwrap()).collect()
    }
}

fn backups() -> impl Strategy<Value = Vec<Backup>> {
    use Backup::*;
    let release = (prop::bool::ANY, prop::bool::weighted(0.3))
        .prop_map(|(is_first, fails)| Release { is_first, fails });
    let backup = prop_oneof![3 => Just(Scheduled), 1 => Just(Manual), 1 => Just(Old), 5 => release, 1 => Just(Unverified), 1 => Just(Killed)];
    prop::collection::vec(backup, 1..30)
}

/// A backup a day. Each pin lasts for nine.
fn play(backups: &[Backup], keep: usize, keep_releases: usize) {
    use Backup::*;
    let of_another_database = format!("7-2/{}.dump", time(1));
    let mut storage = Storage {
        files: [of_another_database.clone()].into(),
        history: format!(
            "keep-releases {keep_releases}\nhistory-since {0} {0}\n",
            time(1)
        ),
        ..Storage::default()
    };
    let mut taken: Vec<(usize, Backup)> = Vec::new();
    for (day, &backup) in (10..).zip(backups) {
        let before = storage.days_with(".dump");
        storage.take(backup, keep, day);
        taken.insert(0, (day, backup));
        let newest = |count: usize, is_chosen: fn(&Backup) -> bool| {
            let chosen = taken.iter().filter(|(_, it)| is_chosen(it));
            BTreeSet::from_iter(chosen.take(count).map(|(day, _)| *day))
        };
        let mut pinned = newest(usize::MAX, |it| matches!(it, Release { fails: true, .. }));
        pinned.retain(|failed| (failed + 1..failed + 9).contains(&day));

        let mut expected = newest(keep, |it| matches!(it, Scheduled | Manual | Old));
        expected.extend(newest(1, |it| matches!(it, Release { .. })));
        expected.extend(newest(keep_releases, |it| {
            matches!(it, Release { is_first: true, .. })
        }));
        expected.extend(&pinned);
        if matches!(backup, Unverified | Killed) {
            expected = before;
        } else {
            assert_eq!(storage.days_with(".pin"), pinned, "on day {day}");
        }
        assert_eq!(storage.days_with(".dump"), expected, "on day {day}");
        assert_eq!(
            storage.days_with(".unverified"),
            newest(1, |it| *it == Unverified)
        );
        assert!(
            storage
                .days_with(".partial")
                .iter()
                .all(|left| left + 1 >= day)
        );
        assert!(storage.files.contains(&of_another_database));

        if let Release { fails: true, .. } = backup {
            storage.history += &format!("pin {} {}\n", time(day), time(day + 9));
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(64))]

    #[test]
    fn the_newest_good_backups_and_every_pinned_one_exist_and_no_other(
        backups in backups(), keep in 1..4usize, keep_releases in 0..4usize
    ) {
        play(&backups, keep, keep_releases);
    }
}

#[test]
fn a_pin_outlasts_the_history_until_a_new_release_has_served_for_a_week() {
    let release = Backup::Release {
        is_first: false,
        fails: false,
    };
    let mut storage = Storage::default();
    storage.take(release, 1, 10);
    storage.history = format!("pin {}\n", time(10));
    storage.take(Backup::Scheduled, 1, 11);

    storage.history.clear();
    storage.take(release, 1, 30);
    storage.history = format!("history-since {} {}\n", time(29), time(31));
    storage.take(release, 1, 37);
    assert_eq!(storage.days_with(".dump"), [10, 11, 37].into());
    storage.take(release, 1, 38);
    assert_eq!(storage.days_with(".dump"), [11, 38].into());
}

#[test]
fn a_restore_takes_a_backup_of_the_database_that_the_app_used_at_that_time() {
    // The app moved on day 20. That database was recovered into a third folder, and left on day 50.
    let mut listing = format!("moved {}\nfile 7-2/a-b.mark\n", time(50));
    for (folder, day, ending, since) in [
        ("7-1", 5, "dump", None),
        ("7-1", 15, "dump", Some(10)),
        ("7-2", 30, "dump", Some(20)),
        ("8-1", 40, "dump", Some(20)),
        ("8-1", 45, "unverified", Some(20)),
    ] {
        let stem = format!("{folder}/{}", time(day));
        listing += &format!("file {stem}.{ending}\n");
        if let Some(since) = since {
            listing += &format!("record {stem} manual - {}\n", time(since));
        }
    }
    let before = |day| format!("before={}", time(day));
    for (asked, expected) in [
        (before(4), None),
        (before(12), Some(5)),
        (before(19), Some(15)),
        (before(25), None),
        (before(35), Some(30)),
        (before(49), Some(40)),
        (before(55), None),
        ("before=".into(), Some(40)),
        ("mark=a-b".into(), Some(30)),
        (format!("exactly=8-1/{}.unverified", time(45)), Some(45)),
        (format!("exactly=8-1/{}.dump", time(41)), None),
    ] {
        let chosen = awk("choice", std::slice::from_ref(&asked), &listing);
        assert_eq!(
            chosen.get(8..12).map(|day| day.parse().unwrap()),
            expected,
            "{asked}"
        );
    }
}
