//! Turns a setting that leads to the real database or Valkey into one that leads to the copy.

use percent_encoding::percent_decode_str;
use url::Url;

use crate::objects::{Data, Hidden, Kind, names};
use crate::plan::valkey;

/// Those of the copy and of the scratch Valkey, which listen on their real ports.
pub const ADDRESS: &str = "127.0.0.1";
pub const PASSWORD: &str = "rehearsal-only";

/// libpq's variables that would keep a client from the copy, and their values for it.
const FOR_THE_COPY: [(&str, &str); 8] = [
    ("PGSSLMODE", "disable"),
    ("PGSSLROOTCERT", ""),
    ("PGSSLCERT", ""),
    ("PGSSLKEY", ""),
    ("PGSSLNEGOTIATION", "postgres"),
    ("PGCHANNELBINDING", "disable"),
    ("PGREQUIREAUTH", ""),
    ("PGHOSTADDR", ""),
];
/// The same in a URL's query, besides all that begin with `ssl`.
const NOT_FOR_THE_COPY: [&str; 5] = [
    "channel_binding",
    "require_auth",
    "hostaddr",
    "host",
    "password",
];

pub struct RealLogin {
    namespace: String,
    hosts: Vec<String>,
    passwords: Hidden<Vec<String>>,
    /// The user, the database and the port, which are the copy's too.
    shared: Hidden<Vec<String>>,
}

impl RealLogin {
    pub fn new(namespace: &str, app: &str, connection: &Data, valkey: &Data) -> Self {
        let text = |data: &Data, key: &str| {
            let value = String::from_utf8_lossy(data.get(key)?);
            (!value.is_empty()).then(|| value.into_owned())
        };
        let mut hosts = vec![
            names::read_service(app).name,
            names::valkey(app, Kind::Service).name,
        ];
        hosts.extend(text(connection, "PGHOST"));
        let passwords = [
            text(connection, "PGPASSWORD"),
            text(valkey, valkey::PASSWORD),
        ];
        let shared = ["PGUSER", "PGDATABASE", "PGPORT"].map(|key| text(connection, key));
        Self {
            namespace: namespace.into(),
            hosts,
            passwords: Hidden(passwords.into_iter().flatten().collect()),
            shared: Hidden(shared.into_iter().flatten().collect()),
        }
    }

    /// What the variable or the file `name` holds for the copy. None if it is no part of a login.
    pub fn for_the_copy(&self, name: &str, value: &str) -> Option<String> {
        let value = value.trim_end_matches(['\r', '\n']);
        if let Some((_, value)) = FOR_THE_COPY.iter().find(|(key, _)| *key == name) {
            return Some((*value).into());
        }
        let is_shared = self.shared.iter().any(|it| it == value);
        // A password may be the same word as the user.
        if self.passwords.iter().any(|it| it == value)
            && (!is_shared || name.to_uppercase().contains("PASS"))
        {
            return Some(PASSWORD.into());
        }
        if is_shared {
            return Some(value.into());
        }
        let (host, port) = value.split_at(value.find(':').unwrap_or(value.len()));
        if self.is_real_host(host) && port.chars().skip(1).all(|c| c.is_ascii_digit()) {
            return Some(format!("{ADDRESS}{port}"));
        }
        self.url_of_the_copy(value)
    }

    fn url_of_the_copy(&self, value: &str) -> Option<String> {
        const JDBC: &str = "jdbc:";
        let (prefix, rest) = value
            .strip_prefix(JDBC)
            .map_or(("", value), |rest| (JDBC, rest));
        let Ok(mut url) = Url::parse(rest) else {
            return self.with_references(value);
        };
        if !self.is_real_host(url.host_str()?) {
            return None;
        }
        if rest.contains("$(") {
            return self.with_references(value);
        }
        url.set_host(Some(ADDRESS)).ok()?;
        if url.password().is_some() {
            url.set_password(Some(PASSWORD)).ok()?;
        }
        let for_the_copy = |pair: &str| match pair.split('=').next().unwrap_or_default() {
            "sslmode" => Some("sslmode=disable".to_owned()),
            key if key.starts_with("ssl") || NOT_FOR_THE_COPY.contains(&key) => None,
            _ => Some(pair.to_owned()),
        };
        let query = url
            .query()
            .map(|it| Vec::from_iter(it.split('&').filter_map(for_the_copy)).join("&"));
        url.set_query(query.as_deref().filter(|it| !it.is_empty()));
        Some(format!("{prefix}{url}"))
    }

    /// The kubelet fills in a URL such as `postgres://$(PGUSER):$(PGPASSWORD)@shop-read:$(PGPORT)`,
    /// so only its host changes.
    fn with_references(&self, value: &str) -> Option<String> {
        let start = value
            .rfind('@')
            .map(|at| at + 1)
            .or_else(|| Some(value.find("://")? + 3))?;
        let (before, rest) = value.split_at(start);
        let (host, after) = rest.split_at(rest.find([':', '/', '?']).unwrap_or(rest.len()));
        (value.contains("$(") && self.is_real_host(host) && !self.is_in(value))
            .then(|| format!("{before}{ADDRESS}{after}"))
    }

    fn is_real_host(&self, host: &str) -> bool {
        let host = host.trim_matches(['[', ']']);
        self.hosts.iter().any(|real| {
            let in_the_namespace = format!("{real}.{}", self.namespace);
            host.eq_ignore_ascii_case(real)
                || host == in_the_namespace
                || host.starts_with(&format!("{in_the_namespace}.svc"))
        })
    }

    /// Whether the text has a real password as a word of its own, plain or as in a URL.
    pub fn is_in(&self, text: &str) -> bool {
        let decoded = percent_decode_str(text).decode_utf8_lossy();
        let has = |text: &str, password: &str| {
            text.match_indices(password).any(|(start, _)| {
                !text[..start].ends_with(char::is_alphanumeric)
                    && !text[start + password.len()..].starts_with(char::is_alphanumeric)
            })
        };
        // One that is the user's or the database's name cannot be kept from the command.
        let mut passwords = self.passwords.iter().filter(|it| !self.shared.contains(it));
        passwords.any(|password| has(text, password) || has(&decoded, password))
    }
}
