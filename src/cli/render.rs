//! `render`: prints the children of the Applications in files, with no cluster.

use textwrap::indent;

use super::args::{ManifestFormat, Target};
use super::output;
use crate::error::{Error, Result};
use crate::format;
use crate::manifest::Files;
use crate::objects::Object;
use crate::plan::Flags;
use crate::preview::render::{self, Secrets};
use crate::telemetry::logging;

/// With no cluster there is no context to take a namespace from, so the children get none.
const NO_NAMESPACE: &str = "";
const LIST_OPENING: &str = "{\n  \"apiVersion\": \"v1\",\n  \"items\": [";
const LIST_CLOSING: &str = "\n  ],\n  \"kind\": \"List\"\n}\n";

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

    let children_of = |application: &Object| {
        render::children(application.clone(), flags, secrets)
            .map_err(|cause| Error::Message(format!("Application {}: {cause}", application.name())))
    };
    // A failure must leave no part of the result in a pipe, and the whole may not fit in memory.
    // So each Application is planned once for its errors, and again when it is printed.
    for application in placed.applications.values() {
        children_of(application)?;
    }

    let (opening, separator, closing) = match output_format {
        ManifestFormat::Json => (LIST_OPENING, ",", LIST_CLOSING),
        ManifestFormat::Yaml => ("", "---\n", ""),
    };
    output::print(opening)?;
    let mut before = "";
    for application in placed.applications.values() {
        for child in children_of(application)? {
            let text = match output_format {
                ManifestFormat::Json => {
                    format!("\n{}", indent(format::json(&child).trim_end(), "    "))
                }
                ManifestFormat::Yaml => format::yaml(&child),
            };
            output::print(&format!("{before}{text}"))?;
            before = separator;
        }
    }
    output::print(closing)
}
