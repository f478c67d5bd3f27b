//! The namespace without what differs from run to run: identities, addresses and random values.

use crate::support::*;

pub fn end_state(ns: &Ns) -> Value {
    let app = ns.get("applications/shop");
    let mut children = serde_json::Map::new();
    for (name, child) in ns.children() {
        let metadata = &child["metadata"];
        let essence = json!({
            "labels": metadata["labels"],
            "is_owned": metadata["ownerReferences"][0]["uid"] == app["metadata"]["uid"],
            "is_being_deleted": !metadata["deletionTimestamp"].is_null(),
            // As text, so that a failure prints it on one line.
            "spec": comparable_spec(&child).to_string().replace(&text(&app["metadata"]["uid"]), "uid"),
            "hibernation": metadata["annotations"]["cnpg.io/hibernation"],
            // Of a Job. One that was made again has none.
            "outcome": child["status"]["conditions"][0]["type"],
            "data": comparable_data(ns, &name, &child),
        });
        children.insert(name, essence);
    }
    let conditions: Vec<Value> = items(&app["status"]["conditions"])
        .iter()
        .map(|condition| json!({"type": condition["type"], "reason": condition["reason"]}))
        .collect();
    json!({
        "children": children,
        "spec": app["spec"],
        "finalizers": app["metadata"]["finalizers"],
        "status_is_current": app["status"]["observedGeneration"] == app["metadata"]["generation"],
        "conditions": conditions,
    })
}

fn comparable_spec(child: &Value) -> Value {
    let content = json!({"example.delivion.de/content": null});
    let job_uid = json!({"controller-uid": null, "batch.kubernetes.io/controller-uid": null});
    let without_volatile_fields = json!({
        "clusterIP": null,
        "clusterIPs": null,
        "selector": {"matchLabels": job_uid},
        "template": {"metadata": {"annotations": content, "labels": job_uid}},
        "jobTemplate": {"spec": {"template": {"metadata": {"annotations": content}}}},
    });
    merged(child["spec"].clone(), without_volatile_fields)
}

fn comparable_data(ns: &Ns, name: &str, child: &Value) -> Value {
    match name.strip_prefix("secrets/") {
        // Their values are random.
        Some(secret @ ("shop-internal" | "shop-generated" | "shop-valkey")) => {
            ns.secret(secret).into_keys().collect()
        }
        Some(secret) => {
            let data = json!(ns.secret(secret)).to_string();
            match ns.secret("shop-internal").get("GENERATED_PASSWORD") {
                Some(password) => data.replace(password, "generated").into(),
                None => data.into(),
            }
        }
        // The scripts would flood a failure's message, so their length stands for them.
        None => child["data"].to_string().len().into(),
    }
}
