//! `backups --download`: a dump and its keys as files that only their owner may read.

use std::fs::{DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::Storage;
use super::listing::Backup;
use crate::cli::progress;
use crate::error::{Error, Result};
use crate::objects::names;
use crate::telemetry::logging;
use crate::text::{near_names, printable};

/// `wanted` is a whole name, or the end of one from its folder or its time on.
pub fn find<'a>(backups: &'a [Backup], wanted: &str) -> Result<&'a Backup> {
    let wanted = wanted.trim();
    let found = backups
        .iter()
        .find(|it| it.name == wanted || it.name.ends_with(&format!("/{wanted}")));
    found.ok_or_else(|| {
        let names = backups.iter().map(|it| it.name.as_str());
        let near = near_names(wanted, names.clone());
        let some = if near.is_empty() {
            names.take(3).collect()
        } else {
            near
        };
        Error::Message(match some.as_slice() {
            [] => "the storage has no backups".into(),
            _ => format!(
                "the storage has no backup {wanted}, but it has {}",
                some.join(" and ")
            ),
        })
    })
}

/// Returns what to say. Nothing gets its name before it is whole, and nothing is overwritten.
pub async fn download(storage: &Storage<'_>, backup: &Backup, directory: &Path) -> Result<String> {
    let dump = directory.join(backup.path.rsplit('/').next().unwrap_or_default());
    let keys = dump.with_extension("keys");
    let cannot_write = |cause: io::Error| {
        Error::Message(format!("cannot write to {}: {cause}", directory.display()))
    };
    if let Some(taken) = [&dump, &keys].into_iter().find(|it| it.exists()) {
        return Err(Error::Message(format!(
            "{} exists already; remove it, or choose another folder",
            taken.display()
        )));
    }
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(directory)
        .map_err(cannot_write)?;

    logging::note(&format!("fetching {}", backup.name));
    let partial = tempfile::NamedTempFile::new_in(directory).map_err(cannot_write)?;
    let file = tokio::fs::File::from_std(partial.reopen().map_err(cannot_write)?);
    storage
        .call(
            &["print", &backup.path],
            progress::bytes(backup.bytes).wrap_async_write(file),
        )
        .await?;
    if partial.as_file().metadata().map_err(cannot_write)?.len() != backup.bytes {
        return Err(Error::Message(
            "the dump has not arrived whole, so it is not kept; try again".into(),
        ));
    }
    partial.as_file().sync_all().map_err(cannot_write)?;

    let mut said = format!("The dump is in {}.\n", printable(&dump.to_string_lossy()));
    if backup.has_keys {
        let mut lines = Vec::new();
        storage
            .call(
                &[
                    "print",
                    &Path::new(&backup.path)
                        .with_extension("keys")
                        .to_string_lossy(),
                ],
                &mut lines,
            )
            .await?;
        let has_values =
            write_keys(&String::from_utf8_lossy(&lines), &keys).map_err(cannot_write)?;
        said += &match has_values {
            true => format!(
                "The keys are in {}, a file for each.\n",
                printable(&keys.to_string_lossy())
            ),
            false => "The backup has only the fingerprints of its keys.\n".into(),
        };
    }
    partial
        .persist_noclobber(&dump)
        .map_err(|it| cannot_write(it.error))?;
    Ok(said)
}

/// As `kubectl create secret generic --from-file` reads them. False if there are no values.
fn write_keys(lines: &str, folder: &Path) -> io::Result<bool> {
    let key = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [name, _, value] if names::is_valid_secret_key(name) => {
            Some((name.to_owned(), STANDARD.decode(value).ok()?))
        }
        _ => None,
    };
    let keys: Vec<(String, Vec<u8>)> = lines.lines().filter_map(key).collect();
    if keys.is_empty() {
        return Ok(false);
    }
    DirBuilder::new().mode(0o700).create(folder)?;
    for (name, value) in keys {
        OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(folder.join(name))?
            .write_all(&value)?;
    }
    Ok(true)
}
