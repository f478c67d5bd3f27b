//! What `storage.sh list` prints, as the backups that it shows.

use std::collections::{BTreeMap, BTreeSet};

use indicatif::HumanBytes;
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::objects::backup_file;

/// This is also the JSON output.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Backup {
    /// As `restore.backup` takes it.
    pub name: String,
    pub time: Timestamp,
    pub bytes: u64,
    pub pinned: bool,
    /// It has the generated keys, or their fingerprints.
    pub has_keys: bool,
    /// None for a dump of 0.2.0.
    pub record: Option<Record>,
    /// Below the folder of its Application.
    #[serde(skip)]
    pub path: String,
}

/// Only these fields are shown. Others have the login's settings, which may be secret.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    #[serde(skip_serializing)]
    name: String,
    reason: String,
    before_release: Option<i64>,
    release: Option<i64>,
    images: Vec<String>,
    server: String,
    encoding: String,
    locale: BTreeMap<String, String>,
    verified: bool,
    needs_superuser: bool,
    needs_locks_per_transaction: Option<u32>,
}

pub const COLUMNS: [&str; 8] = [
    "BACKUP", "REASON", "RELEASE", "IMAGES", "SERVER", "SIZE", "VERIFIED", "NOTES",
];

/// Newest first. `folder` is NAMESPACE/APP. None if the listing is not whole.
pub fn read(folder: &str, listing: &str) -> Option<Vec<Backup>> {
    let listing = listing.strip_suffix("\nend\n")?;
    let files: BTreeSet<&str> = listing
        .lines()
        .filter_map(|it| it.strip_prefix("file "))
        .collect();
    // Each record begins a line, and one that is damaged must not hide the others.
    let records = listing.split("\n{\n").skip(1).filter_map(|text| {
        let json = format!("{{{text}");
        Record::deserialize(&mut serde_json::Deserializer::from_str(&json)).ok()
    });
    // A folder may have been copied from another Application's.
    let path_of = |record: &Record| {
        record
            .name
            .splitn(3, '/')
            .last()
            .unwrap_or_default()
            .to_owned()
    };
    let mut records: BTreeMap<String, Record> = records.map(|it| (path_of(&it), it)).collect();

    let backup = |line: &str| {
        let (bytes, path) = line.strip_prefix("size ")?.split_once(';')?;
        let (stem, _) = path.rsplit_once('.')?;
        Some(Backup {
            name: format!("{folder}/{path}"),
            time: backup_file::time_of(path)?,
            bytes: bytes.parse().ok()?,
            pinned: files.contains(format!("{stem}.pin").as_str()),
            has_keys: files.contains(format!("{stem}.keys").as_str()),
            record: records.remove(path),
            path: path.into(),
        })
    };
    let mut backups: Vec<Backup> = listing.lines().filter_map(backup).collect();
    backups.sort_by_key(|backup| std::cmp::Reverse(backup.time));
    Some(backups)
}

impl Backup {
    pub fn row(&self) -> [String; COLUMNS.len()] {
        let no_record = Record::default();
        let record = self.record.as_ref().unwrap_or(&no_record);
        let verified = match &self.record {
            _ if self.path.ends_with(".unverified") => "failed",
            Some(record) if record.verified => "yes",
            Some(_) => "no",
            None => "",
        };
        let notes = [
            (self.pinned, "pinned"),
            (self.has_keys, "keys"),
            (record.needs_superuser, "needs a superuser"),
            (
                record.needs_locks_per_transaction.is_some(),
                "needs more locks",
            ),
        ];
        let cells = [
            self.name.clone(),
            record
                .before_release
                .map_or(record.reason.clone(), |it| format!("before release {it}")),
            record.release.map(|it| it.to_string()).unwrap_or_default(),
            record.images.join(", "),
            record.server.split(' ').next().unwrap_or_default().into(),
            HumanBytes(self.bytes).to_string(),
            verified.into(),
            Vec::from_iter(
                notes
                    .into_iter()
                    .filter(|(applies, _)| *applies)
                    .map(|(_, note)| note),
            )
            .join(", "),
        ];
        cells.map(|cell| if cell.is_empty() { "-".into() } else { cell })
    }
}
