//! Plays the kubelet for Valkey. The server listens on the node's first address.

use super::*;

impl<'a> Node<'a> {
    /// Starts the container with this memory limit, and does not wait for it.
    pub fn spawn_valkey(&'a self, limit: u64) -> Pod<'a> {
        let pod = self
            .ns
            .template(&format!("statefulsets/{}-valkey", self.app))["spec"]
            .take();
        let mut container = pod["containers"][0].clone();
        for variable in container["env"].as_array_mut().unwrap() {
            if variable["valueFrom"]["resourceFieldRef"]["resource"] == "limits.memory" {
                variable["value"] = limit.to_string().into();
            }
        }
        let address = self.address(0);
        container["args"]
            .as_array_mut()
            .unwrap()
            .extend([json!("--bind"), json!(address)]);
        let probe = container["readinessProbe"]["exec"]["command"]
            .as_array_mut()
            .unwrap();
        *probe.last_mut().unwrap() = address.into();

        let mounts = items(&container["volumeMounts"])
            .iter()
            .map(|it| self.mount(&pod, it, 0));
        let mounts: Vec<Mount> = mounts.collect();
        let env = self.environment(&container, 0);
        let mut command = self.container_command(&command_line(&container), &env, &mounts);
        Pod {
            process: Process::spawn(command.env("PATH", path_with("valkey-server"))),
            node: self,
            launcher: vec!["env".into(), format!("PATH={}", path_with("valkey-cli"))],
            container,
            env,
            mounts,
        }
    }

    /// A command with nothing but the URL that the app has.
    pub fn valkey(&self, words: &[&str]) -> String {
        let host = format!("{}-valkey", self.app);
        // This client alone takes an empty user for one of that name.
        let url = self.app_env()["REDIS_URL"]
            .replace(&host, &self.address(0))
            .replace("//:", "//default:");
        let mut client = Command::new(tool("valkey-cli"));
        run(
            client.args(["--no-auth-warning", "-u", &url]).args(words),
            b"",
        )
        .out
        .trim()
        .into()
    }
}
