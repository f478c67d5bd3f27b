//! Valkey's StatefulSet, and what the Jobs do with keys and files.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::{Cluster, is_at_work};
use crate::objects::{Data, Kind, Object, Ref, Verb, items, names};
use crate::plan::Action;
use crate::plan::backup::keys::apply_cipher;
use crate::plan::model::pod;

impl Cluster {
    /// A server whose image is `typo` never gets ready.
    pub(super) fn run_valkey(&mut self) {
        let target = names::valkey("shop", Kind::StatefulSet);
        let Some(server) = self.world.view.get(&target) else {
            return;
        };
        let ready = i64::from(super::image_of(server.pod_template()) != "typo");
        let status = json!({"observedGeneration": server.generation(), "replicas": 1, "updatedReplicas": 1, "readyReplicas": ready});
        self.world.change(&target, json!({"status": status}));
    }

    /// A claim goes only once no pod has it.
    pub fn lose(&mut self, claim: &Ref) {
        self.unlisted
            .retain(|it| it.kind != Kind::Pod || pod::claims(&it.json).all(|it| it != *claim));
        self.delete(claim);
    }

    pub fn keys(&self) -> Data {
        let secret = self.world.view.get(&names::generated("shop"));
        secret.map(Object::data).unwrap_or_default()
    }

    /// What a check that has the keys adds to its report.
    pub(super) fn compare_keys(&self, pod: &Object, has_tables: bool) -> String {
        if items(pod.at("/spec/volumes"))
            .iter()
            .all(|it| it["name"] != "keys")
        {
            return String::new();
        }
        let mut report = String::new();
        let mut parcel = b"keys\0".to_vec();
        for (name, value) in self.keys_of_the_backup.iter() {
            match self.keys().get(name) {
                Some(present) if present != value && !has_tables => {
                    report += &format!("\ndiffers {name}")
                }
                Some(_) => {}
                None => parcel.extend([name.as_bytes(), b"\0", value, b"\0"].concat()),
            }
        }
        apply_cipher(
            &self.connection(&names::internal("shop"), "HASH_KEY"),
            "salt",
            &mut parcel,
        );
        format!("{report}\nsealed salt {}", STANDARD.encode(parcel))
    }

    pub(super) fn check_write_to_data(&self, action: &Action) {
        let Some(before) = action.before.as_ref().filter(|it| it.holds_data()) else {
            return;
        };
        assert!(
            action.verb != Verb::Delete || self.application().is_deleting(),
            "{action}"
        );
        let after = action.after.as_ref().map_or(before.data(), Object::data);
        assert!(
            before
                .data()
                .iter()
                .all(|(key, value)| after.get(key) == Some(value)),
            "{action} changes a key"
        );
    }

    pub(super) fn check_volumes(&self) {
        for pod in self
            .pods()
            .filter(|pod| pod.runs_users_code() && is_at_work(pod))
        {
            let mut claims = pod::claims(&pod.json).filter_map(|it| self.world.view.get(&it));
            assert!(
                claims.all(|it| it.annotation(names::UNFILLED).is_none()),
                "{pod:?} runs before its files are back"
            );
        }
    }
}
