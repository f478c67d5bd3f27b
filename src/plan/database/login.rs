//! The login that follows from the database's settings, and the variables that carry it to pods.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::api::{DatabaseSpec, given};
use crate::objects::{Data, Hidden, Ref, names};
use crate::plan::authority;
use crate::plan::model::Observed;

/// The keys that make up the login.
pub const KEYS: [&str; 3] = ["POSTGRES_USER", names::PASSWORD, "POSTGRES_DB"];
/// The user that `initdb` makes, who is always a superuser.
pub const FIRST_USER: &str = "postgres";
pub const PORT: i32 = 5432;
/// PostgreSQL silently cuts a longer name.
const NAME_BYTES: usize = 63;

/// The last value that is not empty: the Secret's, else the ConfigMap's.
pub fn lookup<'a>(settings: &[&'a Data], key: &str) -> Option<&'a [u8]> {
    let mut values = settings.iter().rev().filter_map(|data| data.get(key));
    values.find(|value| !value.is_empty()).map(Vec::as_slice)
}

/// Who logs in, and to which database.
#[derive(Clone, PartialEq)]
pub struct LoginNames {
    pub user: String,
    pub database: String,
}

impl LoginNames {
    /// What the connection Secret says now.
    pub fn in_force(observed: &Observed) -> Option<Self> {
        Self::in_secret(observed, &names::connection(observed.name))
    }

    /// What the server was last told to make. It differs while the app is moving to another database.
    pub fn of_the_server(observed: &Observed) -> Option<Self> {
        let next = Self::in_secret(observed, &names::next_connection(observed.name));
        next.or_else(|| Self::in_force(observed))
    }

    fn in_secret(observed: &Observed, secret: &Ref) -> Option<Self> {
        let data = observed.own(secret)?.data();
        let value = |key: &str| Some(String::from_utf8_lossy(data.get(key)?).into_owned());
        Some(Self {
            user: value("PGUSER")?,
            database: value("PGDATABASE")?,
        })
    }
}

#[derive(Clone)]
pub struct Login {
    pub user: String,
    pub password: Hidden<String>,
    pub database: String,
}

impl Login {
    pub fn read(
        settings: &[&Data],
        spec: &DatabaseSpec,
        default_user: &str,
    ) -> Result<Self, String> {
        let user = text(settings, "POSTGRES_USER", default_user)?;
        let default_database = given(&spec.dbname).unwrap_or(&user);
        let database = text(settings, "POSTGRES_DB", default_database)?;
        let password = Hidden(text(settings, names::PASSWORD, "")?);
        if user.len() > NAME_BYTES || database.len() > NAME_BYTES {
            return Err(format!(
                "PostgreSQL cuts names at {NAME_BYTES} bytes: shorten dbname, POSTGRES_DB or POSTGRES_USER"
            ));
        }
        if is_reserved_user(&user) {
            let reserved = "public, none, pg_*, app_reconciler_*";
            return Err(format!(
                "POSTGRES_USER is reserved ({reserved}): choose another"
            ));
        }
        if database == "template0" {
            return Err(
                "POSTGRES_DB names a database that accepts no connections: choose another".into(),
            );
        }
        if database == "template1" && !spec.wants_superuser() {
            return Err(
                "with superuser: false, the login cannot own template1: choose another database"
                    .into(),
            );
        }
        Ok(Self {
            user,
            password,
            database,
        })
    }

    pub fn names(&self) -> LoginNames {
        LoginNames {
            user: self.user.clone(),
            database: self.database.clone(),
        }
    }

    /// The content of `<app>-connection`. With an `authority`, clients verify the server against it.
    pub fn variables(self, host: &str, authority: Option<&Ref>) -> Data {
        let certificate = format!("{}/{}", authority::DIRECTORY, authority::FILE);
        let tls = match authority {
            Some(_) => format!("sslmode=verify-full&sslrootcert={certificate}"),
            None => "sslmode=disable".into(),
        };
        let url = format!(
            "postgresql://{}:{}@{host}:{PORT}/{}?{tls}",
            url_part(&self.user),
            url_part(&self.password),
            url_part(&self.database),
        );
        let mut variables = vec![
            ("PGHOST", host.into()),
            ("PGPORT", PORT.to_string()),
            ("PGDATABASE", self.database),
            ("PGUSER", self.user),
            ("PGPASSWORD", self.password.0),
            ("DATABASE_URL", url),
        ];
        if authority.is_some() {
            variables.push(("PGSSLMODE", "verify-full".into()));
            variables.push(("PGSSLROOTCERT", certificate));
        }
        let variables = variables.into_iter();
        Hidden(
            variables
                .map(|(key, value)| (key.into(), value.into_bytes()))
                .collect(),
        )
    }
}

pub fn text(settings: &[&Data], key: &str, default: &str) -> Result<String, String> {
    let bytes = lookup(settings, key).unwrap_or(default.as_bytes());
    match str::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => Ok(text.into()),
        _ => Err(format!(
            "{key} must be UTF-8 text with no NUL, or no pod could be given it"
        )),
    }
}

fn is_reserved_user(user: &str) -> bool {
    matches!(user, "public" | "none")
        || user.starts_with("pg_")
        || user.starts_with("app_reconciler_")
}

pub fn url_part(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'-')
        .remove(b'.')
        .remove(b'_')
        .remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}
