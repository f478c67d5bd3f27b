//! From `DATABASE_URL`, the `PG*` variables or a mix of them, to all of both.
//! No message here quotes a value.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use crate::objects::{Data, Hidden};
use crate::plan::authority;
use crate::plan::database::login::{self, PORT, url_part};

/// libpq's variables, each with its name in a URL's query. The first five have places of their own.
const SETTINGS: [(&str, &str); 15] = [
    ("PGHOST", "host"),
    ("PGPORT", "port"),
    ("PGUSER", "user"),
    ("PGPASSWORD", "password"),
    ("PGDATABASE", "dbname"),
    ("PGSSLMODE", "sslmode"),
    ("PGSSLROOTCERT", "sslrootcert"),
    ("PGSSLCERT", "sslcert"),
    ("PGSSLKEY", "sslkey"),
    ("PGSSLNEGOTIATION", "sslnegotiation"),
    ("PGCHANNELBINDING", "channel_binding"),
    ("PGREQUIREAUTH", "require_auth"),
    ("PGHOSTADDR", "hostaddr"),
    ("PGOPTIONS", "options"),
    ("PGTARGETSESSIONATTRS", "target_session_attrs"),
];
const SSL_MODES: [&str; 6] = [
    "disable",
    "allow",
    "prefer",
    "require",
    "verify-ca",
    "verify-full",
];
const FORM: &str = "DATABASE_URL cannot be read; write postgresql://USER:PASSWORD@HOST:PORT/NAME with \
                    one host, and percent-encode any of / ? # @ in the password";

type Variables = BTreeMap<&'static str, String>;

/// What tells the database from any other. `dump.sh` works it out too.
pub fn name(variables: &Data) -> Option<String> {
    let value = |key: &str| str::from_utf8(variables.get(key)?).ok();
    Some(format!(
        "{}:{}/{}",
        value("PGHOST")?,
        value("PGPORT")?,
        value("PGDATABASE")?
    ))
}

/// The content of `<app>-connection`. As in libpq, the URL wins over a variable.
pub fn variables(settings: &[&Data], has_certificate: bool) -> Result<Data, String> {
    // A value that came from a file or from `echo` ends in a line break.
    let given = |key: &str| {
        Ok::<_, String>(
            login::text(settings, key, "")?
                .trim_end_matches(['\r', '\n'])
                .to_owned(),
        )
    };
    let text = given("DATABASE_URL")?;
    let url = (!text.is_empty())
        .then(|| GivenUrl::read(text.trim()))
        .transpose()?;
    let mut variables = Variables::new();
    for (key, _) in SETTINGS {
        variables.insert(key, given(key)?);
    }
    variables.retain(|_, value| !value.is_empty());
    variables.extend(url.iter().flat_map(|it| it.variables.clone()));
    if has_certificate {
        variables.insert(
            "PGSSLROOTCERT",
            format!("{}/{}", authority::DIRECTORY, authority::FILE),
        );
        variables.entry("PGSSLMODE").or_insert("verify-full".into());
    }
    let is_all_in_the_url = url
        .as_ref()
        .is_some_and(|it| it.is_well_spelled && it.variables == variables);

    complete(&mut variables)?;
    let whole_url = match is_all_in_the_url {
        true => text.trim().into(),
        false => write_url(&variables, url.as_ref()),
    };
    variables.insert("DATABASE_URL", whole_url);
    let entries = variables
        .into_iter()
        .map(|(key, value)| (key.into(), value.into_bytes()));
    Ok(Hidden(entries.collect()))
}

/// Adds libpq's defaults, and refuses what it would.
fn complete(variables: &mut Variables) -> Result<(), String> {
    for (key, what) in [("PGHOST", "host"), ("PGUSER", "user")] {
        if !variables.contains_key(key) {
            return Err(format!(
                "it names no {what}; give it a DATABASE_URL that has one, or {key}"
            ));
        }
    }
    let host = &variables["PGHOST"];
    if host.contains([':', '/', ',']) && Host::parse(&format!("[{host}]")).is_err() {
        return Err(
            "PGHOST is no plain name or address; give one host, and its port in PGPORT".into(),
        );
    }
    let user = variables["PGUSER"].clone();
    variables.entry("PGDATABASE").or_insert(user);
    if variables
        .entry("PGPORT")
        .or_insert(PORT.to_string())
        .parse::<u16>()
        .is_err()
    {
        return Err("the port is no number; correct PGPORT".into());
    }
    if variables
        .get("PGSSLMODE")
        .is_some_and(|it| !SSL_MODES.contains(&it.as_str()))
    {
        return Err(format!(
            "sslmode is unknown; use one of {}",
            SSL_MODES.join(", ")
        ));
    }
    if variables.values().any(|value| value.contains('\0')) {
        return Err("DATABASE_URL has %00, which no pod could be given; remove it".into());
    }
    Ok(())
}

struct GivenUrl {
    scheme: String,
    variables: Variables,
    /// The parts of its query that are for the app's own driver.
    others: Vec<String>,
    /// False if it has a sign such as a bare @ or %, which each driver reads in its own way.
    is_well_spelled: bool,
}

impl GivenUrl {
    fn read(text: &str) -> Result<Self, &'static str> {
        let url = Url::parse(text).map_err(|_| FORM)?;
        // A password with one of these signs in it ends the host early.
        let is_cut = url.fragment().is_some() || url.path().contains('@');
        if !url.scheme().starts_with("postg") || url.cannot_be_a_base() || is_cut {
            return Err(FORM);
        }
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let port = url.port().map(|it| it.to_string()).unwrap_or_default();
        let mut parts = vec![
            ("PGHOST", host),
            ("PGPORT", &port),
            ("PGUSER", url.username()),
            ("PGPASSWORD", url.password().unwrap_or_default()),
            ("PGDATABASE", url.path().trim_start_matches('/')),
        ];
        let mut others = Vec::new();
        for pair in url.query().unwrap_or_default().split_terminator('&') {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            match SETTINGS.iter().find(|(_, known)| *known == name) {
                // Two spellings from the drivers for Node and Java.
                _ if pair == "sslmode=no-verify" || pair == "ssl=true" => {
                    parts.insert(0, ("PGSSLMODE", "require"))
                }
                Some((key, _)) => parts.push((key, value)),
                None => others.push(pair.into()),
            }
        }
        let mut variables = Variables::new();
        for (key, value) in parts.into_iter().filter(|(_, value)| !value.is_empty()) {
            let value = percent_decode_str(value).decode_utf8().map_err(|_| FORM)?;
            variables.insert(key, value.into());
        }
        let has_two_digits =
            |rest: &str| rest.chars().take(2).filter(char::is_ascii_hexdigit).count() == 2;
        Ok(Self {
            is_well_spelled: url.as_str() == text && text.split('%').skip(1).all(has_two_digits),
            scheme: url.scheme().into(),
            variables,
            others,
        })
    }
}

fn write_url(variables: &Variables, given: Option<&GivenUrl>) -> String {
    let scheme = given.map_or("postgresql", |it| &it.scheme);
    let mut login = url_part(&variables["PGUSER"]);
    if let Some(password) = variables.get("PGPASSWORD") {
        login += &format!(":{}", url_part(password));
    }
    let host = match &variables["PGHOST"] {
        address if address.contains(':') => format!("[{address}]"),
        host => url_part(host),
    };
    let (port, database) = (&variables["PGPORT"], url_part(&variables["PGDATABASE"]));
    let pair = |(key, name): &(&str, &str)| {
        Some(format!(
            "{name}={}",
            url_part(variables.get(key)?).replace("%2F", "/")
        ))
    };
    let mut query: Vec<String> = SETTINGS[5..].iter().filter_map(pair).collect();
    query.extend(given.into_iter().flat_map(|it| it.others.clone()));
    let url = format!(
        "{scheme}://{login}@{host}:{port}/{database}?{}",
        query.join("&")
    );
    url.trim_end_matches('?').into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(given: &[(&str, &str)], has_certificate: bool) -> Result<String, String> {
        let data = Hidden(
            given
                .iter()
                .map(|&(key, value)| (key.into(), value.into()))
                .collect(),
        );
        let variables = variables(&[&data], has_certificate)?;
        let values = variables.values().map(|it| String::from_utf8_lossy(it));
        Ok(Vec::from_iter(values).join(" "))
    }

    #[test]
    fn either_form_gives_the_other() {
        type Given<'a> = &'a [(&'a str, &'a str)];
        let cases: [(Given, bool, &str); 7] = [
            (
                &[("DATABASE_URL", "postgres://u:p@ss@db/shop")],
                false,
                "postgres://u:p%40ss@db:5432/shop shop db p@ss 5432 u",
            ),
            (
                &[("DATABASE_URL", "postgres://u:100%@db/shop")],
                false,
                "postgres://u:100%25@db:5432/shop shop db 100% 5432 u",
            ),
            (
                &[(
                    "DATABASE_URL",
                    "postgres://u:p%40+@db/shop?sslmode=require&schema=a\r\n",
                )],
                false,
                "postgres://u:p%40+@db/shop?sslmode=require&schema=a shop db p@+ 5432 require u",
            ),
            (
                &[
                    ("PGHOST", "::1\n"),
                    ("PGUSER", "a b"),
                    ("PGPASSWORD", "p/?#"),
                ],
                false,
                "postgresql://a%20b:p%2F%3F%23@[::1]:5432/a%20b a b ::1 p/?# 5432 a b",
            ),
            (
                &[
                    ("DATABASE_URL", "postgis://u@db:6/shop?schema=a"),
                    ("PGPASSWORD", "p"),
                    ("PGHOST", "other"),
                ],
                false,
                "postgis://u:p@db:6/shop?schema=a shop db p 6 u",
            ),
            (
                &[("DATABASE_URL", "postgres://u:p@db/shop")],
                true,
                "postgres://u:p@db:5432/shop?sslmode=verify-full&sslrootcert=/database-authority/ca.crt \
                 shop db p 5432 verify-full /database-authority/ca.crt u",
            ),
            (
                &[("DATABASE_URL", "postgres://u@db/shop?sslmode=no-verify")],
                false,
                "postgres://u@db/shop?sslmode=no-verify shop db 5432 require u",
            ),
        ];
        for (given, has_certificate, expected) in cases {
            assert_eq!(resolve(given, has_certificate).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn what_cannot_work_is_refused_with_its_fix_and_never_quoted() {
        for (url, fix) in [
            ("", "no host"),
            ("postgres:///SECRET?host=db:5432&user=u", "PGPORT"),
            ("postgres://db/SECRET", "no user"),
            ("postgres://u:SECRET/x@db/shop", "percent-encode"),
            ("postgres://u:12/SECRET@db/shop", "percent-encode"),
            ("postgres://u:12#SECRET@db/shop", "percent-encode"),
            ("jdbc:postgresql://db/SECRET", "write postgresql://"),
            ("mysql://u:SECRET@db/shop", "write postgresql://"),
            ("postgres://u:SECRET@a:1,b:2/shop", "one host"),
            ("postgres://u:SECRET%00@db/shop", "%00"),
            ("postgres://u@db/shop?sslmode=SECRET", "verify-full"),
        ] {
            let error = resolve(&[("DATABASE_URL", url)], false).unwrap_err();
            assert!(
                error.contains(fix) && !error.contains("SECRET"),
                "{url}: {error}"
            );
        }
    }
}
