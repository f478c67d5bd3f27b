//! Whose the files on the app's volumes are, as far as its template says.

use serde_json::Value;

use crate::objects::items;
use crate::plan::parts;
use crate::plan::spec::App;

pub struct User {
    /// None if only the image says it.
    pub id: Option<i64>,
    pub is_never_root: bool,
    /// The pod's `fsGroup`. The kubelet gives the volumes to it, so that any user can write to them.
    pub volume_group: i64,
    /// All that the template names, with that one.
    pub groups: Vec<i64>,
}

impl User {
    pub fn of(app: &App) -> Self {
        let pod = &app.template()["spec"];
        let (of_the_pod, of_the_container) = (
            &pod["securityContext"],
            &pod["containers"][0]["securityContext"],
        );
        let setting = |name: &str| of_the_container.get(name).unwrap_or(&of_the_pod[name]);
        // By default it is that of our own pods, so that a backup's pod has no cause to change it.
        let volume_group = of_the_pod["fsGroup"].as_i64().unwrap_or(parts::UID);
        let others = items(&of_the_pod["supplementalGroups"])
            .iter()
            .chain([setting("runAsGroup")]);
        Self {
            id: setting("runAsUser").as_i64(),
            is_never_root: setting("runAsNonRoot") == true,
            volume_group,
            groups: others
                .filter_map(Value::as_i64)
                .chain([volume_group])
                .collect(),
        }
    }

    /// Only root can stand in for a user that is not known, and this app's namespace may forbid that.
    pub fn is_out_of_reach(&self) -> bool {
        self.id.is_none() && self.is_never_root
    }
}
