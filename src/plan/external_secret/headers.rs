//! The Secret whose keys and values become a fetch's headers.

use crate::api::Reason;
use crate::objects::{Data, Ref, names};
use crate::plan::model::{Observed, Problem};

pub fn read(observed: &Observed, target: &Ref) -> Result<Data, Problem> {
    let secret = observed.read(target).ok_or_else(|| missing(target))?;
    // Otherwise anyone who may write an Application could send any Secret to a URL of their choice.
    if secret.label(names::SECRET_HEADERS) != Some("true") {
        return Err(unmarked(target));
    }
    Ok(secret.data())
}

/// Every problem that [`read`] can report.
pub fn possible_problems(target: &Ref) -> [Problem; 2] {
    [missing(target), unmarked(target)]
}

fn missing(target: &Ref) -> Problem {
    let message = format!("headersSecret: {target} does not exist; create it");
    Problem::external_secret(Reason::FetchFailed, message)
}

fn unmarked(target: &Ref) -> Problem {
    let label = names::SECRET_HEADERS;
    let fix = format!("kubectl label secret {} {label}=true", target.name);
    let message = format!("headersSecret: {target} is not marked for this use; run `{fix}`");
    Problem::external_secret(Reason::NotAllowed, message)
}
