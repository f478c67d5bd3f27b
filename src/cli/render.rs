//! `render`: prints the children of the Applications in files, with no cluster.

use serde_json::json;

use super::args::{ManifestFormat, Target};
use super::output;
use crate::error::{Error, Result};
use crate::format;
use crate::manifest::Files;
use crate::plan::Flags;
use crate::preview::render::{self, Secrets};
use crate::telemetry::logging;

/// With no cluster there is no context to take a namespace from, so the children get none.
const NO_NAMESPACE: &str = "";

pub fn run(
    files: Files,
    target: &Target,
    flags: &Flags,
    output_format: ManifestFormat,
    secrets: Secrets,
) -> Result<()> {
    let placed = target.place(files, NO_NAMESPACE)?;
    for note in &placed.notes {
        logging::note(note);
    }

    let mut children = Vec::new();
    for (id, application) in placed.applications {
        let own_children = render::children(application, flags, secrets)
            .map_err(|cause| Error::Message(format!("Application {}: {cause}", id.name)))?;
        children.extend(own_children);
    }

    let text = match output_format {
        ManifestFormat::Json => {
            let list = json!({"apiVersion": "v1", "kind": "List", "items": children});
            format::json(&list)
        }
        ManifestFormat::Yaml => {
            let documents: Vec<String> = children.iter().map(format::yaml).collect();
            documents.join("---\n")
        }
    };
    output::print(&text)
}
