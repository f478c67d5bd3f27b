//! The table of kinds. Everything that differs from one kind of object to another is in its row.

use k8s_openapi::api::policy::v1::PodDisruptionBudgetStatus;
use strum::{Display, EnumString, VariantArray};

use super::names;
use super::{Object, assigned, summary};

/// In the order in which objects are deleted: what uses something goes before what it uses.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, EnumString, VariantArray,
)]
pub enum Kind {
    Application,
    Deployment,
    StatefulSet,
    CronJob,
    Job,
    Pod,
    PodDisruptionBudget,
    Ingress,
    HTTPRoute,
    Database,
    Cluster,
    Service,
    ConfigMap,
    Secret,
    PersistentVolumeClaim,
    Event,
}

/// What there is to know about a kind.
pub struct Row {
    pub api_version: &'static str,
    pub plural: &'static str,
    pub listing: Listing,
    /// The fields that are ours besides metadata and the pod template, as JSON pointers. A change
    /// to one is drift, and every other field is kept as it is found. They are hashed into stored
    /// records, so a change to this list makes every child of the kind look unrecorded.
    pub own_fields: &'static [&'static str],
    /// Fields that are ours only while the spec gives them, and are otherwise left alone.
    pub own_fields_if_given: &'static [&'static str],
    /// Copies what the server assigned within our own fields from the live object to its rewrite.
    /// That is not part of what we ask for, so it changes no record.
    pub keep_assigned: fn(live: &Object, rewritten: &mut Object),
    pub pods: Option<Pods>,
    pub rewrite: Rewrite,
    pub content: Content,
    /// The few words that `status NAME` prints beside an object's name.
    pub summary: fn(&Object) -> String,
}

/// When the objects of a kind are listed or watched. Any object can also be read by name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Listing {
    Always,
    /// Only where an Application's status has a record of such a child. The cluster may not serve
    /// the kind and our Role may not cover it, which only the Applications that use it notice.
    WhenUsed {
        /// What to do when the cluster does not serve the kind.
        if_missing: &'static str,
    },
    /// No tick lists them. A plan may read one by name, or search for some.
    Never,
}

/// How a kind runs pods.
#[derive(Clone, Copy)]
pub struct Pods {
    /// Where the pod template is, as a JSON pointer.
    pub template: &'static str,
    /// Where the labels that select the pods are, as a JSON pointer.
    pub selector: &'static str,
    /// Where the templates for the pods' claims are, as a JSON pointer. They can never change.
    pub claim_templates: Option<&'static str>,
}

/// How an object that differs from what is wanted is corrected.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rewrite {
    InPlace,
    /// The server refuses updates of what matters, so the object is deleted and created again.
    Replace,
}

/// What an object of a kind holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Content {
    /// Nothing that the Application does not also say.
    Spec,
    /// Keys and values that pods read. They may be secret, so their hashes are keyed and plans
    /// mask them. Such a child is not pruned while a pod may still need it.
    Settings,
    /// The users' data. Such a child has no owner, so that no garbage collector takes it. It is
    /// never pruned, and is shielded from Argo CD's pruning too.
    Data,
}

const SELECTED_PODS: Pods = Pods {
    template: "/spec/template",
    selector: "/spec/selector/matchLabels",
    claim_templates: None,
};

const NEEDS_CLOUD_NATIVE_PG: Listing = Listing::WhenUsed {
    if_missing: "install CloudNativePG 1.30 or later (https://cloudnative-pg.io), \
                 or remove spec.database.spec.provider",
};

impl Kind {
    pub fn row(self) -> &'static Row {
        match self {
            Kind::Application => &Row {
                api_version: names::API_VERSION,
                plural: "applications",
                listing: Listing::Always,
                own_fields: &[],
                own_fields_if_given: &[],
                keep_assigned: assigned::nothing,
                pods: None,
                rewrite: Rewrite::InPlace,
                content: Content::Spec,
                summary: summary::nothing,
            },
            Kind::Deployment => &Row {
                api_version: "apps/v1",
                plural: "deployments",
                listing: Listing::Always,
                own_fields: &["/spec/strategy", "/spec/paused"],
                own_fields_if_given: &[
                    "/spec/replicas",
                    "/spec/minReadySeconds",
                    "/spec/revisionHistoryLimit",
                    "/spec/progressDeadlineSeconds",
                ],
                keep_assigned: assigned::nothing,
                pods: Some(SELECTED_PODS),
                rewrite: Rewrite::InPlace,
                content: Content::Spec,
                summary: summary::workload,
            },
            Kind::StatefulSet => &Row {
                api_version: "apps/v1",
                plural: "statefulsets",
                listing: Listing::Always,
                own_fields: &[
                    "/spec/updateStrategy",
                    "/spec/ordinals",
                    "/spec/persistentVolumeClaimRetentionPolicy",
                ],
                own_fields_if_given: &["/spec/replicas"],
                keep_assigned: assigned::nothing,
                pods: Some(Pods {
                    claim_templates: Some("/spec/volumeClaimTemplates"),
                    ..SELECTED_PODS
                }),
                rewrite: Rewrite::InPlace,
                content: Content::Spec,
                summary: summary::workload,
            },
            Kind::CronJob => &Row {
                api_version: "batch/v1",
                plural: "cronjobs",
                listing: Listing::WhenUsed {
                    if_missing: "enable that API, or remove cronJobs and backup",
                },
                own_fields: &[
                    "/spec/schedule",
                    "/spec/timeZone",
                    "/spec/concurrencyPolicy",
                    "/spec/jobTemplate/spec/podReplacementPolicy",
                ],
                own_fields_if_given: &[],
                keep_assigned: assigned::nothing,
                pods: Some(Pods {
                    template: "/spec/jobTemplate/spec/template",
                    selector: "/spec/jobTemplate/spec/template/metadata/labels",
                    claim_templates: None,
                }),
                rewrite: Rewrite::InPlace,
                content: Content::Spec,
                summary: summary::cron_job,
            },
            Kind::Job => &Row {
                api_version: "batch/v1",
                plural: "jobs",
                listing: Listing::WhenUsed {
                    if_missing: "enable that API, or remove migrate, backup and restore",
                },
                own_fields: &[],
                own_fields_if_given: &[],
                keep_assigned: assigned::nothing,
                pods: Some(SELECTED_PODS),
                rewrite: Rewrite::Replace,
                content: Content::Spec,
                summary: summary::job,
            },
            Kind::Pod => &Row {
                api_version: "v1",
                plural: "pods",
                listing: Listing::Never,
                own_fields: &[],
                own_fields_if_given: &[],
                keep_assigned: assigned::nothing,
                pods: None,
                rewrite: Rewrite::Replace,
                content: Content::Spec,
                summary: summary::pod,
            },
            Kind::PodDisruptionBudget => &Row {
                api_version: "policy/v1",
                plural: "poddisruptionbudgets",
                listing: Listing::WhenUsed {
                    if_missing: "enable that API, or remove spec.disruptionBudget",
                },
                own_fields: &[
                    "/spec/minAvailable",
                    "/spec/maxUnavailable",
                    "/spec/selector",
                ],
                own_fields_if_given: &[],
                keep_assigned: assigned::nothing,
                pods: None,
                rewrite: Rewrite::InPlace,
                content: Content::Spec,
                summary: |budget| {
                    let status: PodDisruptionBudgetStatus = budget.status();
                    let allowed = status.disruptions_allowed.unwrap_or_default();
                    format!("disruptions allowed: {allowed}")
                },
            },
            Kind::Ingress => &Row {
                api_version: "networking.k8s.io/v1",
                plural: "ingresses",
                listing: Listing::WhenUsed {
                    if_missing: "enable that API, or remove spec.expose.hosts",
                },
                own_fields: &["/spec/rules", "/spec/tls", "/spec/defaultBackend"],
                own_fields_if_given: &[],
                keep_assigned: assigned::nothing,
                pods: None,
                rewrite: Rewrite::InPlace,
                content: Content::Spec,
                summary: summary::route,
            },
            Kind::HTTPRoute => &Row {
                api_version: "gateway.networking.k8s.io/v1",
                plural: "httproutes",
                listing: Listing::WhenUsed {
                    if_missing: "install the Gateway API's CRDs, or remove spec.expose.gateway",
                },
                own_fields: &["/spec/parentRefs", "/spec/hostnames", "/spec/rules"],
                own_fields_if_given: &[],
                keep_assigned: assigned::nothing,
                pods: None,
                rewrite: Rewrite::InPlace,
                content: Content::Spec,
                summary: summary::route,
            },
            Kind::Database => &Row {
                api_version: "postgresql.cnpg.io/v1",
                plural: "databases",
                listing: NEEDS_CLOUD_NATIVE_PG,
                own_fields: &[
                    "/spec/owner",
                    "/spec/extensions",
                    "/spec/ensure",
                    "/spec/databaseReclaimPolicy",
                ],
                own_fields_if_given: &[],
                keep_assigned: assigned::nothing,
                pods: None,
                rewrite: Rewrite::InPlace,
                content: Content::Spec,
                summary: summary::database,
            },
            Kind::Cluster => &Row {
                api_version: "postgresql.cnpg.io/v1",
                plural: "clusters",
                listing: NEEDS_CLOUD_NATIVE_PG,
                own_fields: &[],
                own_fields_if_given: &[],
                keep_assigned: assigned::cluster,
                pods: None,
                rewrite: Rewrite::InPlace,
                content: Content::Data,
                summary: summary::cluster,
            },
            Kind::Service => &Row {
                api_version: "v1",
                plural: "services",
                listing: Listing::Always,
                own_fields: &[
                    "/spec/type",
                    "/spec/ports",
                    "/spec/selector",
                    "/spec/publishNotReadyAddresses",
                ],
                own_fields_if_given: &[],
                keep_assigned: assigned::service,
                pods: None,
                rewrite: Rewrite::InPlace,
                content: Content::Spec,
                summary: summary::service,
            },
            Kind::ConfigMap => &Row {
                api_version: "v1",
                plural: "configmaps",
                listing: Listing::Always,
                own_fields: &["/data", "/binaryData"],
                own_fields_if_given: &[],
                keep_assigned: assigned::nothing,
                pods: None,
                rewrite: Rewrite::InPlace,
                content: Content::Settings,
                summary: summary::keys,
            },
            Kind::Secret => &Row {
                api_version: "v1",
                plural: "secrets",
                listing: Listing::Always,
                own_fields: &["/data"],
                own_fields_if_given: &[],
                keep_assigned: assigned::nothing,
                pods: None,
                rewrite: Rewrite::InPlace,
                content: Content::Settings,
                summary: summary::keys,
            },
            Kind::PersistentVolumeClaim => &Row {
                api_version: "v1",
                plural: "persistentvolumeclaims",
                listing: Listing::Always,
                own_fields: &[],
                own_fields_if_given: &[],
                keep_assigned: assigned::nothing,
                pods: None,
                rewrite: Rewrite::InPlace,
                content: Content::Data,
                summary: summary::claim,
            },
            Kind::Event => &Row {
                api_version: "v1",
                plural: "events",
                listing: Listing::Never,
                own_fields: &[],
                own_fields_if_given: &[],
                keep_assigned: assigned::nothing,
                pods: None,
                rewrite: Rewrite::InPlace,
                content: Content::Spec,
                summary: summary::nothing,
            },
        }
    }

    pub fn all() -> impl Iterator<Item = Kind> + Clone {
        Kind::VARIANTS.iter().copied()
    }

    /// The kinds that every tick lists, the Application first.
    pub fn always_listed() -> impl Iterator<Item = Kind> + Clone {
        Kind::all().filter(|kind| kind.row().listing == Listing::Always)
    }

    pub fn listed_when_used() -> impl Iterator<Item = Kind> + Clone {
        Kind::all().filter(|kind| kind.is_listed_when_used())
    }

    pub fn is_listed_when_used(self) -> bool {
        matches!(self.row().listing, Listing::WhenUsed { .. })
    }

    pub fn is_never_listed(self) -> bool {
        self.row().listing == Listing::Never
    }

    pub fn api_version(self) -> &'static str {
        self.row().api_version
    }

    /// The API group, which is empty for the core kinds.
    #[cfg(test)]
    pub fn group(self) -> &'static str {
        self.api_version()
            .split_once('/')
            .map_or("", |(group, _)| group)
    }

    pub fn plural(self) -> &'static str {
        self.row().plural
    }

    pub fn is_workload(self) -> bool {
        self.row().pods.is_some()
    }

    pub fn holds_settings(self) -> bool {
        self.row().content == Content::Settings
    }

    pub fn holds_data(self) -> bool {
        self.row().content == Content::Data
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::Value;

    use super::*;
    use crate::objects::items;

    /// The verbs that a shipped Role grants on a kind.
    fn granted(file: &str, role: &str, kind: Kind) -> BTreeSet<String> {
        let path = format!("{}/manifests/{file}", env!("CARGO_MANIFEST_DIR"));
        let text = std::fs::read_to_string(path).unwrap();
        let documents: Vec<Value> = serde_saphyr::from_str_multiple(&text).unwrap();
        let role = documents
            .iter()
            .find(|document| document["metadata"]["name"] == role)
            .unwrap();
        items(&role["rules"])
            .iter()
            .filter(|rule| items(&rule["apiGroups"]).contains(&kind.group().into()))
            .filter(|rule| items(&rule["resources"]).contains(&kind.plural().into()))
            .flat_map(|rule| items(&rule["verbs"]))
            .map(|verb| verb.as_str().unwrap().to_owned())
            .collect()
    }

    fn verbs(text: &str) -> BTreeSet<String> {
        text.split(' ').map(String::from).collect()
    }

    #[test]
    fn the_shipped_role_grants_what_the_table_needs_and_no_more() {
        for kind in Kind::all() {
            let needed = match kind {
                Kind::Application => "get list watch update",
                Kind::Pod => "get list delete",
                Kind::Event => "list create",
                _ => "get list watch create update delete",
            };
            assert_eq!(
                granted("base/role.yaml", "app-reconciler", kind),
                verbs(needed),
                "the rule for {kind} in manifests/base/role.yaml"
            );
        }
    }

    #[test]
    fn the_role_for_plans_reads_every_kind_and_writes_none() {
        for kind in Kind::all() {
            assert_eq!(
                granted("user-roles.yaml", "app-reconciler-plan", kind),
                verbs("get list"),
                "the rule for {kind} in manifests/user-roles.yaml"
            );
        }
    }
}
