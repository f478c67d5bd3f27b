//! The ConfigMap and the Secret that the database's spec embeds or refers to.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::metadata::check_annotations;
use super::object_name;
use crate::api::{ApplicationSpec, DatabaseSpec, Embedded, given};
use crate::objects::{Data, Kind, Ref, names};
use crate::text::from_base64;

/// Kubernetes' limit on the values of a Secret or a ConfigMap, in bytes.
const LARGEST_DATA: usize = 1 << 20;

pub struct Setting {
    pub target: Ref,
    /// None for a reference to the user's own object.
    pub data: Option<Data>,
    pub metadata: ObjectMeta,
}

/// The ConfigMap, then the Secret. One that says nothing is left out.
pub fn read(app: &str, database: &DatabaseSpec) -> Vec<Result<Setting, String>> {
    let fields = [
        ("configmap", Kind::ConfigMap, &database.configmap),
        ("secret", Kind::Secret, &database.secret),
    ];
    let has_jobs = database.backup.is_some() || database.restore.is_some();
    let read_field = |(field, kind, embedded): (&str, Kind, &Option<Embedded>)| {
        read_one(app, kind, embedded.as_ref()?, has_jobs)
            .map_err(|cause| format!("spec.database.spec.{field}: {cause}"))
            .transpose()
    };
    fields.into_iter().filter_map(read_field).collect()
}

/// These two names are free for as long as the app has no use for them.
pub fn check_names(app: &str, spec: &ApplicationSpec, settings: &[Setting]) -> Result<(), String> {
    let keys = spec
        .generated_secrets()
        .first()
        .map(|_| names::generated(app));
    let valkey = spec.valkey().map(|_| names::valkey(app, Kind::Secret));
    let mut ours = keys.into_iter().chain(valkey);
    match ours.find(|child| settings.iter().any(|it| it.target == *child)) {
        Some(child) => Err(format!(
            "spec.database.spec.secret: {} is the name of another child; use a different one",
            child.name
        )),
        None => Ok(()),
    }
}

/// `has_jobs` says whether the database has a backup or a restore.
fn read_one(
    app: &str,
    kind: Kind,
    embedded: &Embedded,
    has_jobs: bool,
) -> Result<Option<Setting>, String> {
    let data = decode(kind, embedded)?;
    let metadata = embedded.metadata.clone().unwrap_or_default();
    if data.values().map(Vec::len).sum::<usize>() > LARGEST_DATA {
        return Err("its values have over 1 MiB, which is Kubernetes' limit; shorten them".into());
    }
    check_annotations("metadata.annotations", &metadata.annotations)?;
    let name = match given(&metadata.name) {
        Some(name) => name,
        None if data.is_empty() => return Ok(None),
        None => return Err("it has data but no metadata.name; give it a name".into()),
    };
    let target = object_name(kind, name).map_err(|cause| format!("metadata.name {cause}"))?;
    let reserved = [
        names::scripts(app),
        names::connection(app),
        names::internal(app),
        names::external_secret(app),
    ];
    if reserved.contains(&target) || has_jobs && target == names::backup_scripts(app) {
        return Err(format!(
            "{name} is the name of another child; use a different one"
        ));
    }
    // The Go controller wrote the name of its default Secret into the spec.
    if data.is_empty() && target == names::default_secret(app) {
        return Ok(None);
    }
    Ok(Some(Setting {
        target,
        data: (!data.is_empty()).then_some(data),
        metadata: ObjectMeta {
            labels: metadata.labels.filter(|labels| !labels.is_empty()),
            annotations: metadata.annotations.filter(|notes| !notes.is_empty()),
            ..ObjectMeta::default()
        },
    }))
}

/// `data` with `stringData` over it.
fn decode(kind: Kind, embedded: &Embedded) -> Result<Data, String> {
    let mut data = Data::default();
    for (key, value) in embedded.data.iter().flat_map(|data| data.iter()) {
        let bytes = match kind {
            Kind::Secret => from_base64(value)
                .ok_or_else(|| format!("data.{key} is not base64; put plain text in stringData"))?,
            _ => value.as_bytes().to_vec(),
        };
        data.0.insert(key.clone(), bytes);
    }
    for (key, value) in embedded.string_data.iter().flat_map(|data| data.iter()) {
        data.0.insert(key.clone(), value.as_bytes().to_vec());
    }
    Ok(data)
}
