//! The name of a backup's file, which is the time at which its dump began.

use k8s_openapi::jiff::Timestamp;
use k8s_openapi::jiff::civil::DateTime;
use k8s_openapi::jiff::tz::TimeZone;

const TIME_FORM: &str = "%Y%m%dT%H%M%SZ";

/// None unless `path` ends in the name of a dump.
pub fn time_of(path: &str) -> Option<Timestamp> {
    let file = path.rsplit('/').next()?;
    let (time, "dump" | "unverified") = file.split_once('.')? else {
        return None;
    };
    let time = DateTime::strptime(TIME_FORM, time).ok()?;
    TimeZone::UTC.to_timestamp(time).ok()
}

pub fn stem(time: Timestamp) -> String {
    time.strftime(TIME_FORM).to_string()
}
