//! A real S3 server: SeaweedFS, on a loopback address of its own.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use tempfile::TempDir;

use super::postgres::{new_network, tool};
use super::*;

pub const S3_KEY: &str = "MARKER-s3-key";

pub struct S3 {
    endpoint: String,
    server: Process,
    dir: TempDir,
}

impl S3 {
    pub fn start() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let address = format!("{}.1", new_network());
        let credentials = json!([{"accessKey": "shop", "secretKey": S3_KEY}]);
        let user = json!({"name": "shop", "credentials": credentials, "actions": ["Admin"]});
        let keys = json!([{"accessKey": "confined", "secretKey": S3_KEY}]);
        let actions = ["Read", "Write", "List"].map(|it| format!("{it}:backups/all/*/shop/*"));
        let confined = json!({"name": "confined", "credentials": keys, "actions": actions});
        let config = json!({"identities": [user, confined]});
        fs::write(dir.path().join("s3.json"), config.to_string()).unwrap();

        // Its parts reach each other by sockets in /tmp that are named after their ports.
        let slot = (std::process::id() + unique()) % 2000;
        let [master, volume, filer, port] = [0, 1, 2, 3].map(|part| 11000 + 4 * slot + part);
        let mut weed = Command::new(tool("weed"));
        weed.env_clear()
            .current_dir(dir.path())
            .args(["server", "-dir=.", "-s3", "-s3.config=s3.json"])
            .args([format!("-ip={address}"), format!("-ip.bind={address}")])
            .args([
                format!("-master.port={master}"),
                format!("-volume.port={volume}"),
            ])
            .args([format!("-filer.port={filer}"), format!("-s3.port={port}")])
            .args(["-master.telemetry=false", "-master.volumeSizeLimitMB=256"])
            .args(["-master.electionTimeout=1s", "-volume.max=64"])
            .args(["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]);
        let s3 = Self {
            endpoint: format!("http://{address}:{port}"),
            server: Process::spawn(&mut weed),
            dir,
        };
        wait("the S3 server", || {
            s3.rclone(&["touch", "s3:backups/up"]).code == 0
        });
        s3.rclone(&["deletefile", "s3:backups/up"]).ok();
        s3
    }

    /// rclone's environment for the remote `s3`.
    pub fn login(&self) -> BTreeMap<String, String> {
        let settings = [
            ("TYPE", "s3"),
            ("PROVIDER", "SeaweedFS"),
            ("ENDPOINT", &self.endpoint),
            ("ACCESS_KEY_ID", "shop"),
            ("SECRET_ACCESS_KEY", S3_KEY),
        ];
        let variable =
            |(name, value): (&str, &str)| (format!("RCLONE_CONFIG_S3_{name}"), value.into());
        settings.map(variable).into()
    }

    /// The same with keys for nothing but `backups/all/NAMESPACE/shop/*`.
    pub fn confined_login(&self) -> BTreeMap<String, String> {
        let mut login = self.login();
        login.insert("RCLONE_CONFIG_S3_ACCESS_KEY_ID".into(), "confined".into());
        login
    }

    pub fn rclone(&self, arguments: &[&str]) -> Output {
        let mut rclone = Command::new(tool("rclone"));
        rclone.env_clear().envs(self.login());
        rclone.args(["--config=", "--retries=1", "--low-level-retries=1"]);
        run(rclone.args(arguments), b"")
    }

    /// The paths of the files in the bucket `backups`.
    pub fn files(&self) -> Vec<String> {
        let listed = self
            .rclone(&["lsf", "-R", "--files-only", "s3:backups"])
            .ok();
        let mut files: Vec<String> = listed.lines().map(String::from).collect();
        files.sort();
        files
    }
}
