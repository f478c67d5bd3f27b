//! `spec.externalsecret`, checked.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use url::Url;

use super::object_name;
use crate::api::{self, given};
use crate::objects::{Hidden, Kind, Ref, names};

/// From one second to ten years.
const REFRESH_SECONDS: RangeInclusive<u64> = 1..=315_576_000;

pub struct ExternalSecret {
    pub url: Hidden<Url>,
    pub path: String,
    pub headers: Option<Ref>,
    pub base64_keys: BTreeSet<String>,
    pub env: bool,
    pub reload: bool,
    pub refresh: Option<Duration>,
}

/// None if there is no URL. An error begins with the name of its field.
pub fn read(spec: Option<api::ExternalSecret>) -> Result<Option<ExternalSecret>, String> {
    let spec = spec.unwrap_or_default();
    let Some(url) = spec.url.filter(|url| !url.is_empty()) else {
        return Ok(None);
    };
    let url =
        Url::parse(&url).map_err(|cause| format!("url: {cause}; write it as https://host/path"))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("url must start with https:// or http://".into());
    }
    let path = spec.path.unwrap_or_default();
    if !path.is_empty() && !path.starts_with('/') {
        return Err("path must be a JSON Pointer, such as /data/data".into());
    }
    let headers = given(&spec.headers_secret)
        .map(|name| object_name(Kind::Secret, name))
        .transpose()
        .map_err(|cause| format!("headersSecret {cause}"))?;
    let mut keys = spec.base64_keys.iter();
    if let Some(index) = keys.position(|key| !names::is_valid_secret_key(key)) {
        return Err(format!(
            "base64Keys[{index}]: use a Secret's key, of up to 253 letters, digits, '-', '_' and '.'"
        ));
    }
    Ok(Some(ExternalSecret {
        url: Hidden(url),
        path,
        headers,
        base64_keys: spec.base64_keys.into_iter().collect(),
        env: spec.env == Some(true),
        reload: spec.reload == Some(true),
        refresh: given(&spec.refresh_interval).map(interval).transpose()?,
    }))
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    match humantime::parse_duration(text) {
        Ok(interval) if REFRESH_SECONDS.contains(&interval.as_secs()) => Ok(interval),
        _ => Err(
            "refreshInterval must be a time from 1s to 10 years, such as 5m; leave it out for never",
        ),
    }
}
