//! What a backup or a restore that has succeeded has to add, and the words for that.
//!
//! A remark is a line with a word and its values. Names follow their count and travel as hex.

use crate::api::MigrationMarks;

/// The words for a list of names, before it and after it.
const LISTS: [(&str, &str, &str); 12] = [
    (
        "unsaved",
        "other databases on this server have tables and are in no backup:",
        "",
    ),
    (
        "closed",
        "nobody may use",
        ", which could show more rows now that an owner is missing; give that back, refresh any materialized view, and grant it again",
    ),
    (
        "owner",
        "the login owns what belonged to",
        ", since that role is missing or the login may not give it anything",
    ),
    (
        "member",
        "a membership is missing for",
        ", so the policies that restricted its group name it too",
    ),
    (
        "bypass",
        "forced policies hide rows from the login",
        " and from its materialized views; give it BYPASSRLS, and refresh those",
    ),
    (
        "unfilled",
        "its owner could not fill the materialized view",
        "; grant what it reads, and refresh it",
    ),
    ("grantee", "grants did not come back for", ""),
    ("setting", "a superuser has to set", " again"),
    (
        "publication",
        "a superuser has to create the publication",
        " again",
    ),
    (
        "event-trigger",
        "a superuser has to create the event trigger",
        " again",
    ),
    ("subscription", "no backup has the subscription", ""),
    (
        "made-role",
        "the restore has made the role",
        " with no way to log in",
    ),
];

#[derive(Debug, Default, PartialEq)]
pub struct Remarks {
    /// What has been migrated on the data, by the backup's record.
    pub migrated: Option<MigrationMarks>,
    sentences: Vec<String>,
}

impl Remarks {
    pub(super) fn read(message: &str) -> Self {
        let mut remarks = Self::default();
        for line in message.lines().skip(1) {
            let words: Vec<&str> = line.split_whitespace().collect();
            if let ["migrated", version, images] = words[..] {
                let is_a_hash = |it: &str| it.chars().all(|c| c.is_ascii_hexdigit());
                let marks = MigrationMarks {
                    version: version.into(),
                    images: images.into(),
                };
                remarks.migrated = (is_a_hash(version) && is_a_hash(images)).then_some(marks);
            }
            remarks.sentences.extend(sentence(&words));
        }
        remarks
    }

    /// None if there is nothing to say.
    pub fn text(&self) -> Option<String> {
        (!self.sentences.is_empty()).then(|| self.sentences.join("; "))
    }
}

fn sentence(words: &[&str]) -> Option<String> {
    match words {
        ["superuser"] => Some(
            "the backup needs a superuser to restore in full; restore it with superuser: true, \
             or create its roles and extensions first"
                .into(),
        ),
        ["lost-keys"] => Some(
            "a generated key is missing, so no earlier backup is deleted until it is back".into(),
        ),
        ["locks", count] => Some(format!(
            "a restore may need more locks than the server has; set max_locks_per_transaction to {} \
             in parameters",
            count.parse::<u32>().ok()?
        )),
        ["locale", _, before, now] => Some(format!(
            "the locale was {:?} and is {:?} here, so text may sort and compare in another way",
            from_hex(before)?,
            from_hex(now)?
        )),
        [word, count, names @ ..] => {
            let (_, before, after) = LISTS.iter().find(|(known, ..)| known == word)?;
            let quoted = names
                .iter()
                .filter_map(|it| Some(format!("{:?}", from_hex(it)?)));
            let list = Vec::from_iter(quoted).join(", ");
            Some(
                match count.parse::<usize>().ok()?.saturating_sub(names.len()) {
                    0 => format!("{before} {list}{after}"),
                    more => format!("{before} {list} and {more} more{after}"),
                },
            )
        }
        _ => None,
    }
}

pub(super) fn from_hex(digits: &str) -> Option<String> {
    let byte = |index: usize| u8::from_str_radix(digits.get(index..index + 2)?, 16).ok();
    let bytes: Option<Vec<u8>> = (0..digits.len()).step_by(2).map(byte).collect();
    String::from_utf8(bytes?).ok()
}
