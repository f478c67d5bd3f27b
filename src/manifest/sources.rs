//! What `-f` names: a file, a directory or standard input.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

pub const SIZE_LIMIT: usize = 8 << 20;
const STANDARD_INPUT: &str = "-";
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// Whether a directory also stands for the manifests in its subdirectories.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Depth {
    #[default]
    OwnFiles,
    Recursive,
}

/// What a path stands for.
#[derive(Default)]
pub struct Sources {
    pub files: Vec<PathBuf>,
    /// The subdirectories that are not read.
    pub skipped: Vec<PathBuf>,
}

pub fn expand(path: &Path, depth: Depth) -> Result<Sources> {
    let mut sources = Sources::default();
    if path.is_dir() {
        sources.add_directory(path, depth)?;
    } else {
        sources.files.push(path.into());
    }
    Ok(sources)
}

impl Sources {
    fn add_directory(&mut self, directory: &Path, depth: Depth) -> Result<()> {
        let entries = sorted_entries(directory).map_err(|cause| unreadable(directory, &cause))?;
        for path in entries {
            if !path.is_dir() {
                self.files.extend(is_manifest(&path).then_some(path));
            } else if depth == Depth::Recursive && may_enter(&path) {
                self.add_directory(&path, depth)?;
            } else if !path.ends_with(".git") {
                self.skipped.push(path);
            }
        }
        Ok(())
    }
}

fn sorted_entries(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let paths = fs::read_dir(directory)?.map(|entry| Ok(entry?.path()));
    let mut paths = paths.collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

fn is_manifest(file: &Path) -> bool {
    let extension = file.extension().unwrap_or_default();
    EXTENSIONS.iter().any(|known| extension == *known)
}

/// A link can lead in a circle, and a hidden directory holds other tools' YAML.
pub fn may_enter(directory: &Path) -> bool {
    let name = directory.file_name().unwrap_or_default();
    !directory.is_symlink() && !name.as_encoded_bytes().starts_with(b".")
}

/// What messages call a file.
pub fn name(path: &Path) -> String {
    if is_standard_input(path) {
        return "standard input".into();
    }
    path.display().to_string()
}

/// Reads up to one byte past the limit, which is enough to tell that a file is too large.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let bytes = if is_standard_input(path) {
        read_limited(io::stdin())
    } else {
        fs::File::open(path).and_then(read_limited)
    };
    bytes.map_err(|cause| unreadable(path, &cause))
}

fn read_limited(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(SIZE_LIMIT as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn is_standard_input(path: &Path) -> bool {
    path.as_os_str() == STANDARD_INPUT
}

fn unreadable(path: &Path, cause: &io::Error) -> Error {
    Error::Message(format!(
        "cannot read {}: {cause}; -f takes a file, a directory or -",
        path.display()
    ))
}
