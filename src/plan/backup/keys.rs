//! How the generated keys get into a backup, and back out of it. `scripts/compare-keys.sh` says why
//! they come back encrypted.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chacha20::ChaCha20;
use chacha20::cipher::{KeyIvInit, StreamCipher};
use k8s_openapi::api::core::v1::{Container, EnvVar, SecretVolumeSource, Volume};
use sha2::{Digest, Sha256};

use super::outcome::{messages, time_of};
use crate::objects::{Data, Object, names};
use crate::plan::keys::HASH_KEY;
use crate::plan::parts::{from_secret, literal, read_only_mount};
use crate::plan::spec::{App, Backups};

const VOLUME: &str = "keys";
const DIRECTORY: &str = "/keys";

/// Returns the volume that the step now needs.
pub(super) fn add_to_backup(app: &App, backups: &Backups, store: &mut Container) -> Option<Volume> {
    let choice = literal("BACKUP_KEYS", &backups.keys?.to_string());
    Some(give_keys(app, store, choice))
}

/// `newKeys` declines the keys of what `restore` names. A database's own backup has its own keys.
pub(super) fn add_to_check(
    app: &App,
    finds: &mut [Container],
    check: &mut Container,
) -> Option<Volume> {
    let declines = app.restore.as_ref().is_some_and(|it| it.declines_keys);
    let mut finds = Vec::from_iter(
        finds
            .iter_mut()
            .filter(|it| !declines || it.name == "fetch-own"),
    );
    if finds.is_empty() || app.spec.generated_secrets().is_empty() {
        return None;
    }
    let volume = give_keys(
        app,
        check,
        from_secret(HASH_KEY, &names::internal(app.name), HASH_KEY),
    );
    for find in &mut finds {
        find.env
            .get_or_insert_default()
            .push(literal("FETCH_KEYS", "true"));
    }
    Some(volume)
}

/// The pod has to start without the Secret too, since a lost key must not cost the dump.
fn give_keys(app: &App, step: &mut Container, variable: EnvVar) -> Volume {
    let names = Vec::from_iter(
        app.spec
            .generated_secrets()
            .iter()
            .map(|it| it.name.as_str()),
    );
    let variables = [
        literal("KEYS", DIRECTORY),
        literal("KEY_NAMES", &names.join(" ")),
        variable,
    ];
    step.env.get_or_insert_default().extend(variables);
    step.volume_mounts
        .get_or_insert_default()
        .push(read_only_mount(VOLUME, DIRECTORY));
    Volume {
        name: VOLUME.into(),
        secret: Some(SecretVolumeSource {
            secret_name: Some(names::generated(app.name).name),
            optional: Some(true),
            ..SecretVolumeSource::default()
        }),
        ..Volume::default()
    }
}

/// How the app's keys compare with those of the backup that a check has found.
#[derive(Default)]
pub struct Comparison {
    pub backup: String,
    /// Those that the app lacks, with the backup's values.
    pub found: Data,
    /// The backup has another value for these.
    pub differing: Vec<String>,
    /// These are missing or differ, and the backup has only their fingerprints.
    pub omitted: Vec<String>,
    /// These are missing, and the report had no room for them.
    pub too_long: Vec<String>,
}

/// None if the report was encrypted for another hash key.
pub fn comparison(app: &App, pods: &[Object], hash_key: &str) -> Option<Comparison> {
    let is_wanted = |name: &str| {
        app.spec
            .generated_secrets()
            .iter()
            .any(|it| it.name == name)
    };
    let mut comparison = Comparison::default();
    for message in messages(pods, |code| code == 0) {
        for line in message.lines() {
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["keys-of", name] if time_of(name).is_some() => comparison.backup = name.into(),
                ["differs", name] if is_wanted(name) => comparison.differing.push(name.into()),
                ["lacks", name] if is_wanted(name) => comparison.omitted.push(name.into()),
                ["too-long", name] if is_wanted(name) => comparison.too_long.push(name.into()),
                ["sealed", salt, text] => comparison.found = unseal(hash_key, salt, text)?,
                _ => {}
            }
        }
    }
    Some(comparison)
}

/// The plain text is the word `keys`, and then each name and value. A NUL ends each of those, since
/// no variable can hold one.
fn unseal(hash_key: &str, salt: &str, text: &str) -> Option<Data> {
    let mut bytes = STANDARD.decode(text).ok()?;
    apply_cipher(hash_key, salt, &mut bytes);
    let mut parts = bytes.strip_prefix(b"keys\0")?.split(|byte| *byte == 0);
    let mut keys = Data::default();
    while let (Some(name), Some(value)) = (parts.next(), parts.next()) {
        let name = str::from_utf8(name)
            .ok()
            .filter(|it| names::is_valid_secret_key(it))?;
        keys.0.insert(name.into(), value.into());
    }
    Some(keys)
}

/// It both encrypts and decrypts.
pub fn apply_cipher(hash_key: &str, salt: &str, bytes: &mut [u8]) {
    let key = Sha256::digest(format!("{hash_key} {salt}"));
    ChaCha20::new(&key, &[0; 12].into()).apply_keystream(bytes);
}
