//! Whether a child needs a write, and what to write.
//!
//! Comparing wanted with live would write for ever, since servers and webhooks add to what they are
//! sent. So each write is remembered as two hashes, of what we asked for (`want`) and of what was
//! stored (`got`), and a child is written again only when one of them no longer holds. The pod
//! template has a pair of its own, so that scaling never touches it.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::metadata::{self, OwnPart};
use crate::api::{Hashes, Record};
use crate::objects::{Hidden, Object, remove, set};
use crate::plan::model::hash;

/// The parts borrow from their object, since each plan hashes every child. Their JSON is stored as
/// a hash, and so must not change.
type ObjectPart<'a> = (OwnPart<'a>, BTreeMap<String, &'a Value>);
type PodsPart<'a> = (OwnPart<'a>, Option<BTreeMap<&'a str, Cow<'a, Value>>>);

/// Why a child has to be written. Later variants are the better explanation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Unrecorded,
    Drifted,
    Wanted,
}

/// A live child with every part that needs it rewritten.
pub struct Correction {
    pub object: Object,
    pub cause: Cause,
}

/// A child as it should be, with what is remembered of our last write to it.
#[derive(Clone, Debug)]
pub struct Expectation {
    pub object: Object,
    hash_key: Hidden<String>,
    previous: Option<Record>,
}

impl Expectation {
    pub fn new(mut object: Object, hash_key: &str, previous: Option<Record>) -> Self {
        metadata::list_own_keys(&mut object.json["metadata"]);
        if let Some(template) = object.pod_template_mut() {
            metadata::list_own_keys(&mut template["metadata"]);
        }
        Self {
            object,
            hash_key: Hidden(hash_key.into()),
            previous,
        }
    }

    /// What to remember, given that `stored` is what the server holds.
    pub fn record(&self, stored: &Object) -> Record {
        let pods = if self.has_template() {
            Some(self.hashes(&self.pods_part(&self.object), &self.pods_part(stored)))
        } else {
            self.previous_pods().cloned()
        };
        Record {
            object: self.hashes(&self.object_part(&self.object), &self.object_part(stored)),
            pods,
        }
    }

    /// None if `live`, whose record is `now`, is as it should be.
    pub fn correct(&self, live: &Object, now: &Record) -> Option<Correction> {
        let object_cause = cause(&now.object, self.previous_object());
        let pods_cause = match &now.pods {
            Some(pods) if self.has_template() => cause(pods, self.previous_pods()),
            _ => None,
        };
        let cause = object_cause.max(pods_cause)?;

        let mut object = live.clone();
        if object_cause.is_some() {
            self.write_own_fields(&mut object);
            (live.kind.row().keep_assigned)(live, &mut object);
        }
        if pods_cause.is_some() {
            self.write_template(&mut object);
        }
        Some(Correction { object, cause })
    }

    /// Whether the server stored something other than it was sent, and `live` is still that.
    pub fn is_as_rewritten(&self, live: &Object) -> bool {
        self.previous_object().is_some_and(|Hashes { want, got }| {
            want != got && *got == hash(&self.hash_key, &self.object_part(live))
        })
    }

    pub fn was_asked_otherwise(&self) -> bool {
        self.previous_object()
            .is_some_and(|it| it.want != hash(&self.hash_key, &self.object_part(&self.object)))
    }

    pub fn were_pods_asked_for(&self) -> bool {
        self.previous_pods()
            .is_some_and(|it| it.want == hash(&self.hash_key, &self.pods_part(&self.object)))
    }

    /// Whether we want other pods than we last wrote, and `live` is still that write. If it is
    /// not, it may be a later write of ours, of these very pods, whose record was never stored.
    pub fn changes_pods_of(&self, live: &Object) -> bool {
        let now = self.hashes(&self.pods_part(&self.object), &self.pods_part(live));
        let recorded = self.previous_pods().filter(|_| self.has_template());
        recorded.is_some_and(|recorded| recorded.want != now.want && recorded.got == now.got)
    }

    pub fn keeps_pods_of(&self, live: &Object) -> bool {
        let now = self.hashes(&self.pods_part(&self.object), &self.pods_part(live));
        cause(&now, self.previous_pods()).is_none()
    }

    fn write_own_fields(&self, live: &mut Object) {
        let given_before: Vec<String> = live.given_fields().map(in_spec).collect();
        for field in given_before {
            remove(&mut live.json, &field);
        }
        metadata::merge(&mut live.json["metadata"], self.object.at("/metadata"));
        for field in self.own_fields() {
            let (parent, key) = field.rsplit_once('/').expect("a JSON pointer");
            if let Some(parent) = live.json.pointer_mut(parent) {
                set(parent, key, self.object.at(&field).clone());
            }
        }
    }

    /// Other people's labels and annotations stay: `kubectl rollout restart` is one of them.
    fn write_template(&self, live: &mut Object) {
        let Some(live_template) = live.pod_template_mut() else {
            return;
        };
        let mut template = self.object.pod_template().clone();
        let mut merged = live_template["metadata"].take();
        metadata::merge(&mut merged, &template["metadata"]);
        for group in ["labels", "annotations"] {
            set(&mut template["metadata"], group, merged[group].take());
        }
        *live_template = template;
    }

    fn previous_object(&self) -> Option<&Hashes> {
        Some(&self.previous.as_ref()?.object)
    }

    fn previous_pods(&self) -> Option<&Hashes> {
        self.previous.as_ref()?.pods.as_ref()
    }

    /// A workload that is desired with no template keeps the one that it has.
    fn has_template(&self) -> bool {
        !self.object.pod_template().is_null()
    }

    fn own_fields(&self) -> impl Iterator<Item = String> {
        let row = self.object.kind.row();
        let optional = row.own_fields_if_given.iter();
        let given = optional.filter(|field| !self.object.at(field).is_null());
        let of_kind = row.own_fields.iter().chain(given).copied();
        let of_child = self.object.given_fields().map(in_spec);
        of_kind.map(String::from).chain(of_child)
    }

    fn hashes<T: Serialize + PartialEq>(&self, wanted: &T, stored: &T) -> Hashes {
        let want = hash(&self.hash_key, wanted);
        // Comparing is far cheaper than hashing.
        let got = if wanted == stored {
            want.clone()
        } else {
            hash(&self.hash_key, stored)
        };
        Hashes { want, got }
    }

    /// What is ours in an object, besides its pod template.
    fn object_part<'a>(&self, object: &'a Object) -> ObjectPart<'a> {
        let metadata = metadata::own_part(object.at("/metadata"), self.object.at("/metadata"));
        let fields = self.own_fields().map(|field| {
            let value = object.at(&field);
            (field, value)
        });
        (metadata, fields.collect())
    }

    /// What is ours in an object's pod template: all but other people's labels and annotations.
    fn pods_part<'a>(&self, object: &'a Object) -> PodsPart<'a> {
        let (template, wanted) = (object.pod_template(), self.object.pod_template());
        let metadata = metadata::own_part(&template["metadata"], &wanted["metadata"]);
        let rest = template.as_object().map(|fields| {
            let field = |(key, value): (&'a String, &'a Value)| match key.as_str() {
                "metadata" => ("metadata", Cow::Owned(other_metadata(value))),
                key => (key, Cow::Borrowed(value)),
            };
            fields.iter().map(field).collect()
        });
        (metadata, rest)
    }
}

fn other_metadata(metadata: &Value) -> Value {
    let mut rest = metadata.clone();
    for field in ["/labels", "/annotations", "/creationTimestamp"] {
        remove(&mut rest, field);
    }
    rest
}

fn in_spec(field: &str) -> String {
    format!("/spec/{field}")
}

/// Compares a part's present hashes with the recorded ones.
fn cause(now: &Hashes, recorded: Option<&Hashes>) -> Option<Cause> {
    if now.want == now.got {
        return None;
    }
    match recorded {
        None => Some(Cause::Unrecorded),
        Some(recorded) if recorded.want != now.want => Some(Cause::Wanted),
        Some(recorded) if recorded.got != now.got => Some(Cause::Drifted),
        Some(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::objects::Kind;

    fn patched(object: &Object, patch: &Value) -> Object {
        let mut object = object.clone();
        json_patch::merge(&mut object.json, patch);
        object
    }

    fn in_template(patch: Value) -> Value {
        json!({"spec": {"template": patch}})
    }

    fn asked() -> Object {
        let template = json!({"metadata": {"labels": {"tier": "web"}}, "spec": {"hostname": "a"}});
        let json = json!({
            "metadata": {"labels": {"team": "a"}},
            "spec": {"replicas": 1, "template": template},
        });
        Object::new(Kind::Deployment, json)
    }

    /// What a server that adds defaults stores for `asked`, and the record of that write.
    fn stored() -> (Object, Record) {
        let expected = Expectation::new(asked(), "", None);
        let defaults = json!({"spec": {
            "strategy": {"type": "RollingUpdate"},
            "template": {"spec": {"dnsPolicy": "ClusterFirst"}},
        }});
        let stored = patched(&expected.object, &defaults);
        let record = expected.record(&stored);
        (stored, record)
    }

    /// The correction after we changed what we ask for by `ours`, and others the child by `theirs`.
    fn correction(ours: &Value, theirs: &Value) -> Option<Correction> {
        let (stored, record) = stored();
        let live = patched(&stored, theirs);
        let expected = Expectation::new(patched(&asked(), ours), "", Some(record));
        expected.correct(&live, &expected.record(&live))
    }

    #[test]
    fn a_write_is_needed_only_when_a_recorded_hash_no_longer_holds() {
        let nothing = || json!({});
        let replicas = |count: u32| json!({"spec": {"replicas": count}});
        let label = |key: &str| json!({"metadata": {"labels": {key: "other"}}});
        let hostname = || in_template(json!({"spec": {"hostname": "b"}}));
        let no_template = || in_template(Value::Null);
        let cases = [
            ("only defaults were added", nothing(), nothing(), None),
            ("we scale", replicas(2), nothing(), Some(Cause::Wanted)),
            ("they scale", nothing(), replicas(2), Some(Cause::Drifted)),
            ("both scale", replicas(2), replicas(3), Some(Cause::Wanted)),
            ("our pods", hostname(), nothing(), Some(Cause::Wanted)),
            ("their pods", nothing(), hostname(), Some(Cause::Drifted)),
            ("their label", nothing(), label("theirs"), None),
            ("their pod label", nothing(), in_template(label("x")), None),
            ("our label", nothing(), label("team"), Some(Cause::Drifted)),
            ("held pods", no_template(), hostname(), None),
        ];
        for (case, ours, theirs, expected) in cases {
            let cause = correction(&ours, &theirs).map(|correction| correction.cause);
            assert_eq!(cause, expected, "{case}");
        }
    }

    #[test]
    fn a_child_with_no_record_is_written_unless_it_equals_what_is_wanted() {
        let expected = Expectation::new(asked(), "", None);
        let cause = |live: &Object| Some(expected.correct(live, &expected.record(live))?.cause);
        assert_eq!(cause(&expected.object), None);
        assert_eq!(cause(&stored().0), Some(Cause::Unrecorded));
    }

    #[test]
    fn scaling_leaves_the_stored_template_as_it_is() {
        let scaled = correction(&json!({"spec": {"replicas": 2}}), &json!({})).unwrap();
        assert_eq!(scaled.object.number("/spec/replicas"), 2);
        assert_eq!(scaled.object.pod_template(), stored().0.pod_template());
    }

    #[test]
    fn a_field_that_is_ours_only_if_given_is_left_alone_when_absent() {
        let ours = json!({"spec": {"replicas": null}});
        let correction = correction(&ours, &json!({"spec": {"replicas": 7}})).unwrap();
        assert_eq!(correction.object.number("/spec/replicas"), 7);
    }

    #[test]
    fn a_label_leaves_with_the_spec_and_other_peoples_stay() {
        let ours = json!({"metadata": {"labels": null}});
        let theirs = json!({"metadata": {"labels": {"theirs": "b"}}});
        let corrected = correction(&ours, &theirs).unwrap().object;
        assert_eq!(corrected.json["metadata"], theirs["metadata"]);
    }
}
