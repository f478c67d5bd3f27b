//! Plays the kubelet for the pods that the real Job controller makes for backups and restores.

use super::*;

const TERMINATION_LOG: &str = "/dev/termination-log";

/// A Job's pod, whose containers are run one after the other.
pub struct JobPod<'a> {
    node: &'a Node<'a>,
    pod: Value,
    /// By the volume's name.
    volumes: BTreeMap<String, PathBuf>,
    /// Of the containers that have ended.
    statuses: Vec<Value>,
    /// Those that run beside the later ones, each with its place in `statuses`.
    sidecars: Vec<(usize, Pod<'a>)>,
    /// What they printed.
    pub log: String,
}

impl<'a> Node<'a> {
    /// Waits for a pod of this role that has not run yet.
    #[track_caller]
    pub fn job_pod(&'a self, role: &str) -> JobPod<'a> {
        let labels = format!(
            "example.delivion.de/part-of={},example.delivion.de/role={role}",
            self.app
        );
        let pending = format!("pods?labelSelector={labels}&fieldSelector=status.phase=Pending");
        let pod = wait_for(&format!("a pod for {role}"), || {
            let mut pods = self.ns.list(&pending).into_iter();
            pods.find(|pod| pod["metadata"]["deletionTimestamp"].is_null())
        });
        let volume = |volume: &Value| (text(&volume["name"]), self.new_pod_volume(volume));
        JobPod {
            node: self,
            volumes: items(&pod["spec"]["volumes"]).iter().map(volume).collect(),
            pod,
            statuses: Vec::new(),
            sidecars: Vec::new(),
            log: String::new(),
        }
    }

    /// Runs such a pod to its end, and returns its log.
    #[track_caller]
    pub fn run_job(&'a self, role: &str) -> String {
        self.job_pod(role).finish()
    }
}

impl<'a> JobPod<'a> {
    pub fn volume(&self, name: &str) -> &Path {
        &self.volumes[name]
    }

    pub fn object(&self) -> &Value {
        &self.pod
    }

    /// Starts the next container, with its command as the arguments of `launcher`.
    pub fn start_next(&self, launcher: &[String]) -> Pod<'a> {
        let container = self.with_fields_filled_in(self.next().expect("a container"));
        let words = launched_by(launcher, &command_line(&container));
        let (mut command, env, mounts) = self.prepare(&container, &words);
        Pod {
            process: Process::spawn(&mut command),
            node: self.node,
            launcher: launcher.to_vec(),
            container,
            env,
            mounts,
        }
    }

    /// As `kubectl exec` runs a command in the first container that is no init container.
    pub fn exec(&self, words: &[String], input: &[u8]) -> std::process::Output {
        let container = self.with_fields_filled_in(&self.pod["spec"]["containers"][0]);
        let (mut command, ..) = self.prepare(&container, &json!(words));
        let input_file = self.node.dir.path().join(unique().to_string());
        fs::write(&input_file, input).unwrap();
        command
            .stdin(fs::File::open(input_file).unwrap())
            .output()
            .unwrap()
    }

    fn prepare(&self, container: &Value, words: &Value) -> (Command, Env, Vec<Mount>) {
        let mount = |mount: &Value| Mount {
            path: text(&mount["mountPath"]),
            dir: self.volumes[&text(&mount["name"])].clone(),
        };
        let mut mounts: Vec<Mount> = items(&container["volumeMounts"])
            .iter()
            .map(mount)
            .collect();
        let own_files = self
            .node
            .directory(self.node.dir.path().join(unique().to_string()));
        mounts.push(Mount {
            path: TERMINATION_LOG.into(),
            dir: own_files.join("termination-log"),
        });
        let mut env = self.node.environment(container, 0);
        for value in env.values_mut() {
            *value = with_local_path(&mounts, &self.with_own_loopback(value));
        }
        let words = &items(words)
            .iter()
            .map(|it| self.with_own_loopback(&text(it)))
            .collect();

        let mut command = self.node.container_command(words, &env, &mounts);
        let image = text(&container["image"]);
        if let Some((program @ ("rclone" | "restic"), _)) = image.split_once('/') {
            command.env("PATH", path_with(program));
        }
        if image.starts_with("valkey/") {
            command.env("PATH", path_with("valkey-server"));
        }
        // A container with a user of its own shares only the pod's group with the others.
        if let Some(user) = container["securityContext"]["runAsUser"].as_u64()
            && geteuid().is_root()
        {
            command.uid(user.try_into().unwrap());
            for dir in self.volumes.values().chain([&own_files]) {
                fs::set_permissions(dir, Permissions::from_mode(0o2775)).unwrap();
            }
        }
        (command, env, mounts)
    }

    /// Waits for a container that `start_next` returned.
    pub fn wait_for_end(&mut self, mut running: Pod) {
        let code = running.process.exit_code().unwrap_or(137);
        let log = running.process.log();
        let file = with_local_path(&running.mounts, TERMINATION_LOG);
        let mut message = fs::read_to_string(file).unwrap_or_default();
        if message.is_empty() && code != 0 {
            message.clone_from(&log);
        }
        let name = text(&running.container["name"]);
        self.statuses.push(ended_container(&name, code, &message));
        self.log += &log;
    }

    /// As the kernel kills a container for memory.
    pub fn kill(&mut self, running: Pod) {
        let name = text(&running.container["name"]);
        drop(running);
        self.statuses.push(ended_container(&name, 137, ""));
    }

    /// The last container was killed just before it would have ended.
    pub fn count_as_killed(&mut self) {
        self.statuses.last_mut().unwrap()["state"]["terminated"]["exitCode"] = 137.into();
    }

    pub fn run_next(&mut self, launcher: &[String]) {
        let running = self.start_next(launcher);
        if running.container["restartPolicy"] != "Always" {
            return self.wait_for_end(running);
        }
        let words = &running.container["startupProbe"]["exec"]["command"];
        wait("the sidecar to start", || {
            run(&mut self.prepare(&running.container, words).0, b"").code == 0
        });
        self.statuses.push(ended_container("", 0, ""));
        self.sidecars.push((self.statuses.len() - 1, running));
    }

    pub fn sidecar(&self, index: usize) -> &Pod<'a> {
        &self.sidecars[index].1
    }

    fn stop_sidecars(&mut self) {
        while let Some((place, sidecar)) = self.sidecars.pop() {
            sidecar.process.signal(Signal::TERM);
            self.wait_for_end(sidecar);
            self.statuses.swap_remove(place);
        }
    }

    /// A rehearsal's servers listen on their pod's loopback address.
    fn with_own_loopback(&self, text: &str) -> String {
        match self.pod["metadata"]["labels"]["example.delivion.de/role"] == "rehearsal" {
            true => text.replace("127.0.0.1", &self.node.address(200)),
            false => text.into(),
        }
    }

    /// Runs the containers that are left, reports the pod's end, and returns its log.
    pub fn finish(self) -> String {
        self.finish_through(&[])
    }

    pub fn finish_through(mut self, launcher: &[String]) -> String {
        while self.next().is_some() && !self.has_failed() {
            self.run_next(launcher);
        }
        self.stop_sidecars();
        let phase = if self.has_failed() {
            "Failed"
        } else {
            "Succeeded"
        };
        let init_containers = items(&self.pod["spec"]["initContainers"]).len();
        let (init, others) = self
            .statuses
            .split_at(init_containers.min(self.statuses.len()));
        let status =
            json!({"phase": phase, "initContainerStatuses": init, "containerStatuses": others});
        let name = text(&self.pod["metadata"]["name"]);
        self.node
            .ns
            .patch(&format!("pods/{name}/status"), json!({"status": status}));
        // A test that fails shows this.
        println!("--- log of pod {name}:\n{}", self.log);
        self.log
    }

    fn next(&self) -> Option<&Value> {
        let spec = &self.pod["spec"];
        let init = items(&spec["initContainers"]).iter();
        init.chain(items(&spec["containers"]))
            .nth(self.statuses.len())
    }

    fn has_failed(&self) -> bool {
        let mut statuses = self.statuses.iter();
        statuses.any(|status| status["state"]["terminated"]["exitCode"] != 0)
    }

    /// The container, with values for the variables that come from the pod's own fields.
    fn with_fields_filled_in(&self, container: &Value) -> Value {
        let mut container = container.clone();
        for variable in container["env"].as_array_mut().into_iter().flatten() {
            let path = text(&variable["valueFrom"]["fieldRef"]["fieldPath"]);
            if let Some(field) = path.strip_prefix("metadata.") {
                variable["value"] = self.pod["metadata"][field].clone();
            }
        }
        container
    }
}
