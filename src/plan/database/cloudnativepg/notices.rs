//! What is worth knowing of a Cluster that works.

use crate::api::{Notice, NoticeReason};
use crate::objects::cloudnativepg::{ClusterStatus, is_hibernated};
use crate::objects::{Kind, Object, Ref};
use crate::plan::model::Observed;

const OLDEST_OPERATOR: (u32, u32) = (1, 30);
const OPERATOR_VERSION: &str = "cnpg.io/operatorVersion";

pub fn blocked_drain(wanted: &Object) -> Option<Notice> {
    let is_alone = wanted.number("/spec/instances") == 1 && !is_hibernated(wanted);
    let message = "CloudNativePG keeps the node of a single instance from being drained; raise clustersize to 2, \
                   or accept the downtime with cloudNativePG: {enablePDB: false}";
    (is_alone && wanted.at("/spec/enablePDB") != false)
        .then(|| Notice::new(NoticeReason::BlocksDrain, message))
}

/// The operator notes its version on the Cluster's Services, which no list of ours shows.
pub fn old_operator(observed: &Observed, live: &Object) -> Option<Notice> {
    let status: ClusterStatus = live.status();
    if status.phase.is_empty() || status.operator_certificate_fingerprint.is_some() {
        return None;
    }
    let service = observed.read(&Ref::new(Kind::Service, format!("{}-rw", live.name())))?;
    let mut numbers = service.annotation(OPERATOR_VERSION)?.split('.');
    let major: u32 = numbers.next()?.parse().ok()?;
    let minor: u32 = numbers.next()?.parse().ok()?;
    let message = format!(
        "CloudNativePG {major}.{minor} may drop fields that it does not know; upgrade its operator to {}.{} or later",
        OLDEST_OPERATOR.0, OLDEST_OPERATOR.1
    );
    ((major, minor) < OLDEST_OPERATOR).then(|| Notice::new(NoticeReason::OldOperator, message))
}
