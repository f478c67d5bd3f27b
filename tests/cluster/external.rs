//! External secrets, from servers of our own and a real Vault.

use std::io::Write;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crate::support::certificates::{Identity, for_host, marked_as_ca, unfit};
use crate::support::server::{Connection, Incoming, Server, Source, hang, reply};
use crate::support::*;

in_both_modes!(
    a_secret_is_fetched_once_mounted_and_removed,
    hanging_sources_starve_nothing,
    a_late_result_is_dropped
);

const APP: &str = "deployments/web-deployment";
const SECRET: &str = "secrets/web-externalsecret";
const READY: &str = "ExternalSecretReady";
const ALLOW: &[&str] = &["--secret-allow", "127.0.0.1"];

fn from(url: impl AsRef<str>) -> Value {
    json!({"externalsecret": {"url": url.as_ref()}})
}

fn from_with_headers(url: &str, secret: &str) -> Value {
    json!({"externalsecret": {"url": url, "headersSecret": secret}})
}

fn reload(ns: &Ns) {
    ns.edit("web", json!({"externalsecret": {"reload": true}}));
}

fn data(ns: &Ns) -> Value {
    json!(ns.secret("web-externalsecret"))
}

fn rollouts(ns: &Ns) -> Value {
    ns.get(APP)["metadata"]["generation"].take()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn headers(ns: &Ns, name: &str, data: Value) {
    let labels = json!({"example.delivion.de/secret-headers": "true"});
    let secret = json!({"metadata": {"name": name, "labels": labels}, "stringData": data});
    ns.create("secrets", secret);
}

fn a_secret_is_fetched_once_mounted_and_removed(mode: Mode) {
    let ns = Ns::on(&BARE);
    let source = Source::new(
        r#"{
            "big": 12345678901234567890,
            "price": 1.10,
            "on": true,
            "none": null,
            "list": [1, {"a": 1000000}]
        }"#,
    );
    let with_init = pod_spec(json!({"initContainers": [{"name": "init", "image": "web:1"}]}));
    ns.app("web", merged(from(&source.server.url), with_init));
    let reconciler = ns.start(mode, ALLOW);
    ns.condition("web", READY, READY);
    let first = json!({
        "big": "12345678901234567890",
        "price": "1.10",
        "on": "true",
        "none": "",
        "list": "[1,{\"a\":1000000}]",
    });
    assert_eq!(data(&ns), first);
    let pod = ns.template(APP)["spec"].take();
    assert_eq!(
        pod["volumes"][0]["secret"]["secretName"],
        "web-externalsecret"
    );
    for group in ["containers", "initContainers"] {
        assert_eq!(
            pod[group][0]["volumeMounts"],
            json!([{"name": "externalsecret", "mountPath": "/external-secret", "readOnly": true}])
        );
    }
    ns.assert_idle(&reconciler);
    ns.once();
    assert_eq!(source.fetches(), 1);

    ns.delete(SECRET);
    wait("it to be fetched again", || data(&ns) == first);
    ns.patch(SECRET, json!({"stringData": {"on": "edited"}}));
    wait("it to be restored", || data(&ns) == first);
    ns.condition("web", READY, READY);
    assert_eq!(source.fetches(), 3);
    assert_eq!(rollouts(&ns), 1);

    source.set(200, "", r#"{"only": "this"}"#);
    for fetches in [4, 5] {
        reload(&ns);
        wait("reload to be reset", || {
            ns.get("applications/web")["spec"]["externalsecret"]["reload"] == false
        });
        ns.condition("web", READY, READY);
        ns.assert_idle(&reconciler);
        assert_eq!(source.fetches(), fetches);
        assert_eq!(rollouts(&ns), 2);
        assert_eq!(data(&ns), json!({"only": "this"}));
    }

    ns.edit("web", from(""));
    ns.synced("web");
    assert_eq!(ns.names(), [APP]);
    assert!(!ns.template(APP).to_string().contains("external"));
}

#[test]
fn replies_are_read_however_they_are_encoded() {
    const BODY: &str = r#"{"key": "é"}"#;
    let server = Server::http(|request, to| match request.path.as_str() {
        "/bom" => {
            let body = format!("\u{feff}{BODY}");
            reply(to, 200, "Content-Type: text/html\r\n", body);
        }
        "/utf16" => {
            let body = format!("\u{feff}{BODY}\r\n");
            let bytes: Vec<u8> = body.encode_utf16().flat_map(u16::to_le_bytes).collect();
            reply(to, 200, "", bytes);
        }
        "/gzip" => reply(to, 200, "Content-Encoding: gzip\r\n", gzip(BODY.as_bytes())),
        "/chunked" => {
            let _ = write!(to, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n");
            for chunk in [&BODY[..3], &BODY[3..], ""] {
                let _ = write!(to, "{:x}\r\n{chunk}\r\n", chunk.len());
            }
        }
        _ => reply(to, 302, "Location: gzip\r\n", ""),
    });
    let ns = Ns::on(&BARE);
    let forms = ["bom", "utf16", "gzip", "chunked", "redirect"];
    for form in forms {
        ns.app(form, from(format!("{}/{form}", server.url)));
    }
    ns.once();
    for form in forms {
        let secret = ns.secret(&format!("{form}-externalsecret"));
        assert_eq!(secret["key"], "é", "{form}");
    }
}

/// Fails in the way that the path names, with MARKER wherever it might be repeated.
fn misbehave(request: &Incoming, to: &mut dyn Connection) {
    let way = request.path.split(['/', '?']).nth(1).unwrap();
    match way {
        "good" => reply(to, 200, "", r#"{"key": "MARKER"}"#),
        "html" => reply(to, 200, "", "<html>MARKER</html>"),
        "array" => reply(to, 200, "", r#"["MARKER"]"#),
        "key" => reply(to, 200, "", r#"{"MARKER key": 1}"#),
        "deep" => {
            let nested_lists = "[".repeat(64) + &"]".repeat(64);
            reply(to, 200, "", format!(r#"{{"MARKER": {nested_lists}}}"#));
        }
        "bomb" => {
            let body = gzip(&b"MARKER  ".repeat(200_000));
            reply(to, 200, "Content-Encoding: gzip\r\n", body);
        }
        "loop" => reply(to, 307, "Location: /loop?MARKER\r\n", ""),
        "garbage" => {
            let _ = to.write_all(b"MARKER MARKER\r\n\r\n");
        }
        "short" => {
            let _ = to.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{\"MARKER\": 1}");
        }
        "trickle" => {
            let _ = to.write_all(b"HTTP/1.1 200 OK\r\n\r\n{\"MARKER\":");
            while to.write_all(b" ").is_ok() {
                std::thread::sleep(Duration::from_millis(200));
            }
        }
        code => reply(to, code.parse().unwrap(), "", r#"{"error": "MARKER"}"#),
    }
}

#[test]
fn each_failure_gives_its_cause_keeps_the_last_good_secret_and_leaks_nothing() {
    let server = Server::http(misbehave);
    let ns = Ns::on(&BARE);
    let url = |path: &str| {
        format!(
            "http://MARKER:MARKER@{}/{path}?token=MARKER",
            server.address
        )
    };
    headers(&ns, "token", json!({"X-Token": "MARKER\n"}));
    ns.app("web", from_with_headers(&url("good"), "token"));
    let reconciler = ns.start(Mode::Poll, &[ALLOW, &["-vv"]].concat());
    ns.condition("web", READY, READY);
    let sent = server.seen().remove(0).headers;
    assert_eq!(sent["x-token"], "MARKER");
    assert_eq!(sent["authorization"], "Basic TUFSS0VSOk1BUktFUg==");
    let good = ns.get(SECRET);

    let causes = [
        ("401", "401; check the credentials"),
        ("404", "404"),
        ("html", "HTML"),
        ("array", "an array"),
        ("key", "a Secret cannot have"),
        ("deep", "more than 64 levels"),
        ("bomb", "larger than 1 MiB"),
        ("loop", "more than 5 times"),
        ("garbage", "not valid HTTP"),
        ("short", "the connection failed"),
        ("trickle", "within 10 s"),
        ("500", "500"),
    ];
    for (replicas, (path, cause)) in (2..).zip(causes) {
        let source = json!({"url": url(path), "reload": true});
        ns.edit(
            "web",
            json!({"replicas": replicas, "externalsecret": source}),
        );
        assert_has(ns.condition("web", READY, "FetchFailed"), cause);
        assert_eq!(ns.get(SECRET), good);
        assert_eq!(ns.replicas(APP), replicas);
        assert_no_marker(&ns.get("applications/web")["status"].to_string());
    }
    assert_eq!(
        ns.get("applications/web")["spec"]["externalsecret"]["reload"],
        true
    );

    // It is retried, but on far from every tick.
    let fetches = || {
        server
            .seen()
            .iter()
            .filter(|request| request.path.starts_with("/500"))
            .count()
    };
    let before = fetches();
    let began = Instant::now();
    wait("three retries", || fetches() >= before + 4);
    assert!(began.elapsed().as_millis() >= 400 + 800 + 1600);

    assert_no_marker(&reconciler.log());
    assert_no_marker(&ns.get("events").to_string());
    assert_no_marker(&good["metadata"].to_string());
    assert_no_marker(&ns.get(APP).to_string());
    assert_no_marker(&ns.run(&["--dry-run", "-vv"]).out);
    assert_no_marker(&ns.run(&["status", "web"]).ok());
}

#[test]
fn before_the_first_good_fetch_nothing_is_created_or_rolled() {
    let ns = Ns::on(&BARE);
    let source = Source::new("{}");
    source.set(503, "", "");
    ns.app("web", json!({}));
    ns.once();
    let template = ns.template(APP);
    let edit = merged_all([
        from(&source.server.url),
        image("web:2"),
        json!({"replicas": 3}),
    ]);
    ns.edit("web", edit);
    ns.app("new", from(&source.server.url));
    assert_has(ns.run(&["--dry-run"]).ok(), "a fetch is due");
    assert_eq!(source.fetches(), 0);
    ns.run(&[ALLOW, &["--once"]].concat()).exits(1);
    assert_eq!(ns.template(APP), template);
    assert_eq!(ns.replicas(APP), 3);
    assert!(!ns.has("deployments/new-deployment"));
    assert_has(ns.run(&["--dry-run"]).exits(1).out, "answered 503");
    assert_eq!(source.fetches(), 2);
    source.set(200, "", "{}");
    ns.once();
    assert!(ns.has("deployments/new-deployment"));
    assert_has(ns.template(APP).to_string(), "web:2");
}

#[test]
fn tls_is_verified() {
    let ns = Ns::on(&BARE);
    let plain = Source::new("{}");
    let downgrade = format!("Location: {}\r\n", plain.server.url);
    let server = Server::start(true, move |request, to| {
        if request.path == "/" {
            reply(to, 200, "", r#"{"a": "b"}"#)
        } else {
            reply(to, 302, &downgrade, "")
        }
    });
    ns.app("web", from(&server.url));
    ns.run(&[ALLOW, &["--once"]].concat()).exits(1);
    assert_has(
        ns.condition("web", READY, "FetchFailed"),
        "--secret-ca-file",
    );
    let ca = ns.file("ca.pem", &server.certificate);
    let trusting = [ALLOW, &["--once", "--secret-ca-file", ca.to_str().unwrap()]].concat();
    ns.run(&trusting).ok();
    assert_eq!(data(&ns), json!({"a": "b"}));
    // The system's roots, which this variable replaces.
    reload(&ns);
    let mut once = ns.command(&[ALLOW, &["--once"]].concat());
    run(once.env("SSL_CERT_FILE", &ca), b"").ok();

    ns.edit("web", from(format!("{}/down", server.url)));
    ns.run(&trusting).exits(1);
    assert_has(ns.condition("web", READY, "FetchFailed"), "less secure");
    assert_eq!(plain.fetches(), 0);
}

#[test]
fn a_sources_own_certificate_can_be_trusted_and_is_still_checked() {
    let ns = Ns::on(&BARE);
    ns.app("web", json!({}));
    let fetch = |shown: &Identity, trusted: &Identity| {
        let server = Server::with_tls(shown.serve(), |_, to| reply(to, 200, "", r#"{"a": "b"}"#));
        ns.edit("web", from(&server.url));
        let file = ns.file("ca.pem", trusted.pem());
        let trusting = ["--once", "--secret-ca-file", file.to_str().unwrap()];
        (ns.run(&[ALLOW, &trusting].concat()), server.seen().len())
    };
    let refused = |shown: &Identity, trusted: &Identity, cause: &str| {
        let (output, requests) = fetch(shown, trusted);
        output.exits(1);
        assert_eq!(requests, 0);
        let message = ns.condition("web", READY, "FetchFailed");
        assert_has(&message, cause);
        assert_lacks(&message, "127.0.0.1");
    };

    let authority = Identity::authority();
    let issued = authority.issue(for_host("127.0.0.1"));
    let self_signed = Identity::self_signed(marked_as_ca(for_host("127.0.0.1")));
    for (shown, trusted) in [
        (&self_signed, &self_signed),
        (&issued, &issued),
        (&issued, &authority),
    ] {
        let (output, requests) = fetch(shown, trusted);
        output.ok();
        assert_eq!(requests, 1);
        assert_eq!(data(&ns), json!({"a": "b"}));
    }

    let lookalike = Identity::self_signed(marked_as_ca(for_host("127.0.0.1")));
    refused(
        &lookalike,
        &self_signed,
        "that very certificate with --secret-ca-file",
    );
    for (params, cause) in unfit() {
        refused(&authority.issue(params.clone()), &authority, cause);
        let identity = Identity::self_signed(marked_as_ca(params));
        refused(&identity, &identity, cause);
    }
}

#[test]
fn the_policy_and_the_headers_hold_on_every_hop() {
    let ns = Ns::on(&BARE);
    let target = Source::new(r#"{"a": "b"}"#);
    let proxy = Source::new("{}");
    let hop = Source::new("");
    hop.set(302, &format!("Location: {}\r\n", target.server.url), "");
    ns.create(
        "secrets",
        json!({"metadata": {"name": "token"}, "stringData": {"X-Token": "t"}}),
    );
    let url = format!("http://u:p@localhost:{}", hop.server.address.port());
    ns.app("web", from_with_headers(&url, "token"));
    let once = |flags: &str| {
        let mut command = ns.command(&["--once"]);
        command.args(flags.split_whitespace());
        command.env("ALL_PROXY", &proxy.server.url);
        command.env("HTTP_PROXY", &proxy.server.url);
        run(&mut command, b"")
    };

    once("--secret-allow localhost").exits(1);
    let message = ns.condition("web", READY, "NotAllowed");
    ns.run_suggested_command(&message);
    for (flags, hops) in [
        ("", 0),
        ("--secret-allow 127.0.0.2", 0),
        ("--secret-allow localhost", 1),
    ] {
        once(flags).exits(1);
        assert_has(
            ns.condition("web", READY, "NotAllowed"),
            "is a loopback address",
        );
        assert_eq!(hop.fetches(), hops);
        assert_eq!(target.fetches(), 0);
    }
    once("--secret-allow 127.0.0.0/8").ok();
    let sent_to_hop = hop.server.seen().remove(0).headers;
    let sent_to_target = target.server.seen().remove(0).headers;
    for credential in ["x-token", "authorization"] {
        assert!(sent_to_hop.contains_key(credential), "{credential}");
        assert!(!sent_to_target.contains_key(credential), "{credential}");
    }
    assert_eq!(proxy.fetches(), 0);
}

#[test]
fn the_refresh_is_remembered_across_restarts_and_survives_a_clock_jump() {
    let ns = Ns::on(&BARE);
    let source = Source::new(r#"{"a": "1"}"#);
    let hourly = json!({"url": source.server.url, "refreshInterval": "1h"});
    ns.app("web", json!({"externalsecret": hourly}));
    ns.once();
    ns.once();
    assert_eq!(source.fetches(), 1);
    for (fetches, time) in [
        (2, "2020-01-01T00:00:00.000000Z"),
        (3, "2999-01-01T00:00:00.000000Z"),
    ] {
        ns.patch(
            "applications/web/status",
            json!({"status": {"lastFetchTime": time}}),
        );
        ns.once();
        ns.once();
        assert_eq!(source.fetches(), fetches);
        assert_eq!(rollouts(&ns), 1);
    }
}

fn hanging_sources_starve_nothing(mode: Mode) {
    let ns = Ns::on(&BARE);
    let healthy = Source::new(r#"{"a": "b"}"#);
    let gave_up = Arc::new(AtomicUsize::new(0));
    let shared = gave_up.clone();
    let stuck = Server::http(move |_, to| {
        hang(to);
        shared.fetch_add(1, SeqCst);
    });
    for n in 0..50 {
        ns.app(&format!("stuck-{n}"), from(&stuck.url));
    }
    let _reconciler = ns.start(mode, ALLOW);
    ns.condition("stuck-9", READY, "Fetching");
    ns.app("plain", json!({}));
    ns.app("web", from(&healthy.server.url));
    ns.synced("plain");
    ns.condition("web", READY, READY);
    // Four fetches run at once for one source, and four more may be taking their places.
    let at_most = gave_up.load(SeqCst) + 4 + 4;
    let tried = stuck.seen().len();
    assert!((1..=at_most).contains(&tried), "{tried} were tried");
    // Had either waited its turn behind them, all 50 would have been tried.
    assert!(tried < 50);
}

fn a_late_result_is_dropped(mode: Mode) {
    for re_create in [false, true] {
        let ns = Ns::on(&BARE);
        let released = Flag::default();
        let server = Server::http({
            let released = released.clone();
            let asked = Flag::default();
            move |_, to| {
                if asked.set_first() {
                    wait("the release", || released.is_set());
                    reply(to, 200, "", r#"{"from": "old"}"#);
                } else {
                    reply(to, 200, "", r#"{"from": "new"}"#);
                }
            }
        });
        ns.app("web", from(&server.url));
        let reconciler = ns.start(mode, ALLOW);
        wait("the first fetch", || server.seen().len() == 1);
        if re_create {
            ns.delete("applications/web");
            ns.app("web", from(&server.url));
        } else {
            ns.edit("web", from(format!("{}/other", server.url)));
        }
        ns.condition("web", READY, READY);
        released.set();
        ns.assert_idle(&reconciler);
        assert_eq!(data(&ns), json!({"from": "new"}));
        assert_eq!(rollouts(&ns), 1);
    }
}

#[test]
fn the_vault_recipe_works_through_a_rotation_and_a_revocation() {
    let ns = Ns::on(&BARE);
    let home = tempfile::tempdir().unwrap();
    let address = free_address();
    let with_vault = |program: &str| {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", std::env::var("PATH").unwrap())
            .env("HOME", home.path())
            .env("KUBECONFIG", ns.kubeconfig_for(&BARE.url, &BARE.admin));
        command
            .env("VAULT_ADDR", format!("http://{address}"))
            .env("VAULT_TOKEN", "root");
        command
    };
    let shell = |script: &str| run(with_vault("bash").args(["-ec", script]), b"");
    let _vault = Process::spawn(with_vault("vault").args([
        "server",
        "-dev",
        "-dev-no-store-token",
        "-dev-root-token-id=root",
        &format!("-dev-listen-address={address}"),
    ]));
    wait("Vault", || shell("vault kv put secret/ready a=b").code == 0);

    // The recipe runs under a login that then ends, and takes its child tokens with it.
    let login = shell("vault token create -field=token").ok();
    let as_login = |script: &str| shell(&format!("export VAULT_TOKEN={login}\n{script}"));
    as_login(&documented("docs/external-secrets.md", "vault")).ok();
    let child = as_login("vault token create -policy=billing -field=token").ok();
    as_login("vault token revoke -self").ok();
    let read_with = |token: &str| {
        shell(&format!(
            "VAULT_TOKEN={token} vault read secret/data/billing"
        ))
    };
    assert_has(read_with(&child).err, "permission denied");
    read_with(&ns.secret("vault-token")["X-Vault-Token"]).ok();

    let example = project_file("manifests/examples/vault.yaml")
        .replace("https://vault.example", &format!("http://{address}"))
        .replace("5m", "1s");
    ns.apply(&example).ok();

    let _reconciler = ns.start(Mode::Watch, ALLOW);
    ns.condition("billing", READY, READY);
    assert_eq!(
        json!(ns.secret("billing-externalsecret")),
        json!({"API_KEY": "first"})
    );
    shell("vault kv put secret/billing API_KEY=second").ok();
    wait("the rotation", || {
        ns.secret("billing-externalsecret")["API_KEY"] == "second"
    });
    let token = &ns.secret("vault-token")["X-Vault-Token"];
    shell(&format!("vault token revoke {token}")).ok();
    assert_has(ns.condition("billing", READY, "FetchFailed"), "403");
    assert_eq!(ns.secret("billing-externalsecret")["API_KEY"], "second");
    assert_eq!(
        ns.get("deployments/billing-deployment")["metadata"]["generation"],
        2
    );

    ns.patch(
        "secrets/vault-token",
        json!({"stringData": {"X-Vault-Token": "root"}}),
    );
    shell("vault kv put secret/billing API_KEY=third KEYSTORE=a2V5cw==").ok();
    let second = documented("docs/external-secrets.md", "variables")
        .replace("https://vault.example", &format!("http://{address}"));
    ns.app("shop", serde_saphyr::from_str(&second).unwrap());
    ns.condition("shop", READY, READY);
    assert_eq!(
        json!(ns.secret("shop-externalsecret")),
        json!({"API_KEY": "third", "KEYSTORE": "keys"})
    );
}

#[test]
fn an_edit_ends_the_back_off() {
    let ns = Ns::on(&BARE);
    let source = Source::new("{}");
    source.set(503, "", "");
    ns.app("web", from(&source.server.url));
    let _reconciler = ns.start(Mode::Watch, &[ALLOW, &["--interval", "1h"]].concat());
    ns.condition("web", READY, "FetchFailed");
    source.set(200, "", "{}");
    ns.patch(
        "applications/web",
        json!({"metadata": {"annotations": {"retry": "now"}}}),
    );
    ns.condition("web", READY, READY);
}
