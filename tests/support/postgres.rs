//! Plays the kubelet for a database: runs the stored StatefulSet's own command, environment and
//! probes as local processes. A volume becomes a directory and an instance a loopback address, so
//! mount paths, the Service's name and the listen address are replaced. Nothing else is.

mod exec;
mod jobs;
mod valkey;

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

pub use exec::Kubelet;
pub use jobs::JobPod;

use super::*;

type Env = BTreeMap<String, String>;

/// PostgreSQL refuses to run as root, so tests that do run it as this user.
const NOBODY: u32 = 65534;

/// Shell that goes before a recipe. `kubectl exec [-i] POD -- COMMAND...` runs the command here,
/// in the environment that [`Node::allow_exec`] saved for that pod.
const RECIPE_PRELUDE: &str = r#"
kubectl() {
  if [[ $1 != exec ]]; then
    command kubectl -n "$NAMESPACE" "$@"
    return
  fi
  shift
  if [[ $1 == -i ]]; then
    shift
  fi
  local pod=$1 variables
  shift 2
  mapfile -d '' variables <"$pod.env"
  env -i "${variables[@]}" "$@"
}

app-reconciler() {
  "$BINARY" --kubeconfig "$RECONCILER" "$@"
}
"#;

/// Where one Application's database runs, and where its volumes outlive its pods.
pub struct Node<'a> {
    pub ns: &'a Ns<'a>,
    app: &'static str,
    /// PostgreSQL's programs.
    bin: PathBuf,
    /// Where a container looks for programs before it looks in `bin`.
    ahead_of_bin: Option<PathBuf>,
    dir: TempDir,
    /// The first three parts of its instances' addresses.
    network: String,
}

pub struct Pod<'a> {
    pub process: Process,
    node: &'a Node<'a>,
    launcher: Vec<String>,
    container: Value,
    env: Env,
    mounts: Vec<Mount>,
}

/// A path in the container, and the directory that stands for it.
struct Mount {
    path: String,
    dir: PathBuf,
}

/// A file or a directory from `scripts/tools`.
pub fn tool(name: &str) -> PathBuf {
    let tools = std::env::var("APP_RECONCILER_TOOLS").expect("run the tests with scripts/test");
    fs::canonicalize(format!("{tools}/{name}")).expect(name)
}

/// The PATH of an image that has this program.
fn path_with(program: &str) -> String {
    format!(
        "{}:/usr/bin:/bin",
        tool(program).parent().unwrap().display()
    )
}

fn postgresql_bin(major: u32) -> PathBuf {
    tool(&format!("postgresql-{major}"))
}

/// A launcher that runs a container as a user whom /etc/passwd lacks, as OpenShift does.
pub fn as_unknown_user() -> Vec<String> {
    let words = ["unshare", "--map-user=1000680000", "--map-group=0"];
    words.map(String::from).into()
}

/// Every instance listens on port 5432, so each node has loopback addresses of its own.
pub fn new_network() -> String {
    static NEXT: AtomicU8 = AtomicU8::new(0);
    let of_this_process = 1 + std::process::id() % 250;
    let of_this_node = NEXT.fetch_add(1, SeqCst);
    format!("127.{of_this_process}.{of_this_node}")
}

impl<'a> Node<'a> {
    pub fn new(ns: &'a Ns<'a>, app: &'static str, major: u32) -> Self {
        let dir = tempfile::tempdir().unwrap();
        fs::set_permissions(dir.path(), Permissions::from_mode(0o755)).unwrap();
        Self {
            ns,
            app,
            bin: postgresql_bin(major),
            ahead_of_bin: None,
            dir,
            network: new_network(),
        }
    }

    /// The same volumes under another version of PostgreSQL.
    pub fn with_major(self, major: u32) -> Self {
        Self {
            bin: postgresql_bin(major),
            ..self
        }
    }

    /// The official image's layout: containers find Debian's wrappers, which are in `dir`, first.
    pub fn with_wrappers_in(self, dir: &Path) -> Self {
        Self {
            ahead_of_bin: Some(dir.into()),
            ..self
        }
    }

    pub fn address(&self, ordinal: u32) -> String {
        format!("{}.{}", self.network, ordinal + 1)
    }

    pub fn volume(&self, ordinal: u32) -> PathBuf {
        self.dir.path().join(format!("data-{ordinal}"))
    }

    /// The volume of any other claim.
    pub fn claim(&self, name: &str) -> PathBuf {
        self.directory(self.dir.path().join(name))
    }

    /// Makes a directory that the pods may write to.
    pub fn directory(&self, path: PathBuf) -> PathBuf {
        fs::create_dir_all(&path).unwrap();
        if geteuid().is_root() {
            chown(&path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        path
    }

    /// One of PostgreSQL's or the system's programs, not as root, with only this environment.
    pub fn command(&self, program: &str, env: &Env) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            // As in the official image.
            .env("LANG", "en_US.utf8")
            .env("LOCPATH", tool("locales"))
            .envs(env)
            .env("PATH", self.search_path())
            .env("LD_LIBRARY_PATH", tool("lib"))
            .current_dir(self.dir.path());
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn search_path(&self) -> String {
        format!("{}:/usr/bin:/bin", self.bin.display())
    }

    fn pod_name(&self, ordinal: u32) -> String {
        format!("{}-statefulset-{ordinal}", self.app)
    }

    fn config_map(&self, name: &str) -> BTreeMap<String, String> {
        let mut config_map = self.ns.get(&format!("configmaps/{name}"));
        serde_json::from_value(config_map["data"].take()).unwrap()
    }

    fn environment(&self, container: &Value, ordinal: u32) -> Env {
        let mut env = Env::new();
        for source in items(&container["envFrom"]) {
            env.extend(self.variables_from(source));
        }
        for variable in items(&container["env"]) {
            env.insert(text(&variable["name"]), self.value_of(variable, ordinal));
        }
        let primary_service = format!("{}-service", self.app);
        for value in env.values_mut() {
            *value = value.replace(&primary_service, &self.address(0));
        }
        env
    }

    /// What an entry of `envFrom` gives.
    fn variables_from(&self, source: &Value) -> Env {
        match source["secretRef"]["name"].as_str() {
            Some(secret)
                if source["secretRef"]["optional"] == true
                    && !self.ns.has(&format!("secrets/{secret}")) =>
            {
                Env::new()
            }
            Some(secret) => self.ns.secret(secret),
            None => self.config_map(&text(&source["configMapRef"]["name"])),
        }
    }

    /// What an entry of `env` gives.
    fn value_of(&self, variable: &Value, ordinal: u32) -> String {
        let from = &variable["valueFrom"];
        match variable["value"].as_str() {
            // The listen address.
            Some("*") => self.address(ordinal),
            Some(value) => expand(value),
            None if from.is_null() => String::new(),
            None if from["fieldRef"]["fieldPath"] == "metadata.name" => self.pod_name(ordinal),
            None => {
                let secret = self.ns.secret(&text(&from["secretKeyRef"]["name"]));
                secret[&text(&from["secretKeyRef"]["key"])].clone()
            }
        }
    }

    /// What the app's container would have.
    pub fn app_env(&self) -> Env {
        let deployment = format!("deployments/{}-deployment", self.app);
        let template = self.ns.template(&deployment);
        self.environment(&template["spec"]["containers"][0], 0)
    }

    /// The variables of `<app>-connection`, which exist before the app's Deployment does.
    pub fn connection(&self) -> Env {
        let source = json!({"secretRef": {"name": format!("{}-connection", self.app)}});
        self.environment(&json!({"envFrom": [source]}), 0)
    }

    /// SQL with the app's login, on an instance.
    pub fn try_sql(&self, ordinal: u32, sql: &str) -> Output {
        let mut psql = self.command("psql", &self.connection());
        psql.args(["-XAtqw", "-v", "ON_ERROR_STOP=1"]);
        psql.args(["-h", &self.address(ordinal)]);
        run(&mut psql, sql.as_bytes())
    }

    #[track_caller]
    pub fn sql(&self, ordinal: u32, sql: &str) -> String {
        self.try_sql(ordinal, sql).ok().trim().into()
    }

    #[track_caller]
    pub fn wait_sql(&self, ordinal: u32, sql: &str, expected: &str) {
        wait(&format!("{sql} = {expected} on instance {ordinal}"), || {
            self.try_sql(ordinal, sql).out.trim() == expected
        });
    }

    /// Starts an instance's container, and does not wait for it.
    pub fn spawn(&'a self, ordinal: u32) -> Pod<'a> {
        self.spawn_through(ordinal, &[])
    }

    /// The same, with the container's command as the arguments of `launcher`.
    pub fn spawn_through(&'a self, ordinal: u32, launcher: &[String]) -> Pod<'a> {
        let stateful_set = format!("statefulsets/{}-statefulset", self.app);
        // `Synced` can be true before there is one, as while a restore waits for old pods to end.
        let pod = self.ns.wait_for(&stateful_set)["spec"]["template"]["spec"].take();
        let container = pod["containers"][0].clone();
        let mounts: Vec<Mount> = items(&container["volumeMounts"])
            .iter()
            .map(|mount| self.mount(&pod, mount, ordinal))
            .collect();
        let mut env = self.environment(&container, ordinal);
        for value in env.values_mut() {
            *value = with_local_path(&mounts, value);
        }

        self.allow_exec(ordinal, &env);
        let words = launched_by(launcher, &command_line(&container));
        let mut command = self.container_command(&words, &env, &mounts);
        Pod {
            process: Process::spawn(&mut command),
            node: self,
            launcher: launcher.to_vec(),
            container,
            env,
            mounts,
        }
    }

    /// Starts an instance's container, and waits until it is ready.
    #[track_caller]
    pub fn start(&'a self, ordinal: u32) -> Pod<'a> {
        self.spawn(ordinal).ready()
    }

    fn mount(&self, pod: &Value, mount: &Value, ordinal: u32) -> Mount {
        let mut volumes = items(&pod["volumes"]).iter();
        let dir = match volumes.find(|volume| volume["name"] == mount["name"]) {
            Some(volume) => self.new_pod_volume(volume),
            // What the pod does not list comes from the StatefulSet's claim template.
            None => self.claimed_volume(ordinal),
        };
        let path = text(&mount["mountPath"]);
        Mount { path, dir }
    }

    fn claimed_volume(&self, ordinal: u32) -> PathBuf {
        let dir = self.directory(self.volume(ordinal));
        fs::create_dir_all(dir.join("lost+found")).unwrap();
        dir
    }

    fn new_pod_volume(&self, volume: &Value) -> PathBuf {
        let dir = self.directory(self.dir.path().join(unique().to_string()));
        if let Some(claim) = volume["persistentVolumeClaim"]["claimName"].as_str() {
            return self.claim(claim);
        }
        if let Some(name) = volume["configMap"]["name"].as_str() {
            self.project_config_map(name, &dir);
        }
        if volume["secret"].is_object() {
            self.project_secret(&volume["secret"], &dir);
        }
        dir
    }

    /// Files are replaced and not overwritten, so a shell that is running one keeps the old one.
    fn project_config_map(&self, name: &str, dir: &Path) {
        let next = dir.join("..next");
        for (file, content) in self.config_map(name) {
            fs::write(&next, content).unwrap();
            fs::rename(&next, dir.join(file)).unwrap();
        }
    }

    /// Lays out a Secret as the kubelet does: links into a directory that is swapped whole.
    fn project_secret(&self, source: &Value, dir: &Path) {
        let mut files = self.ns.secret(&text(&source["secretName"]));
        if let Some(chosen) = source["items"].as_array() {
            let file = |item: &Value| (text(&item["path"]), files[&text(&item["key"])].clone());
            files = chosen.iter().map(file).collect();
        }
        let version = self.directory(dir.join(format!("..{}", unique())));
        for (key, value) in files {
            fs::write(version.join(&key), value).unwrap();
            let link = dir.join(&key);
            if !link.is_symlink() {
                symlink(format!("..data/{key}"), link).unwrap();
            }
        }
        symlink(version, dir.join("..new")).unwrap();
        fs::rename(dir.join("..new"), dir.join("..data")).unwrap();
    }

    /// A container's or a probe's `command`.
    fn container_command(&self, words: &Value, env: &Env, mounts: &[Mount]) -> Command {
        let mut words = items(words)
            .iter()
            .map(|word| with_local_path(mounts, &text(word)));
        let program = words.next().unwrap();
        let mut command = self.command(&program, env);
        command.args(words);
        if let Some(first) = &self.ahead_of_bin {
            let path = format!("{}:{}", first.display(), self.search_path());
            command.env("PATH", path);
        }
        command
    }

    /// Lets a recipe's `kubectl exec` run in this environment.
    pub fn allow_exec(&self, ordinal: u32, env: &Env) {
        let mut env = env.clone();
        // In the image, that directory is the default for the socket.
        env.insert("PGHOST".into(), env["SOCKET_DIR"].clone());
        env.insert("PATH".into(), self.search_path());
        let variables: String = env
            .iter()
            .map(|(name, value)| format!("{name}={value}\0"))
            .collect();
        let file = format!("{}.env", self.pod_name(ordinal));
        fs::write(self.dir.path().join(file), variables).unwrap();
    }

    /// Runs a block of shell from the docs.
    #[track_caller]
    pub fn recipe(&self, page: &str, name: &str) {
        let script = format!("{RECIPE_PRELUDE}\n{}", documented(page, name));
        let mut shell = Command::new("bash");
        shell
            .args(["-ec", &script])
            .current_dir(self.dir.path())
            .env("KUBECONFIG", self.ns.plane.dir.join("kubeconfig"))
            .env("KUBECACHEDIR", self.ns.plane.dir.join("cache"))
            .env("NAMESPACE", &self.ns.name)
            .env("BINARY", BINARY)
            .env("RECONCILER", &self.ns.kubeconfig);
        run(&mut shell, b"").ok();
    }

    /// Replaces `to` with a copy of `from`, as a volume snapshot would.
    pub fn copy(&self, from: &Path, to: &Path) {
        if to.exists() {
            fs::remove_dir_all(to).unwrap();
        }
        run(Command::new("cp").arg("-a").arg(from).arg(to), b"").ok();
    }
}

/// What the kubelet makes of an argument or a variable's value. We use no references to variables,
/// so one that is found came from a user's text.
fn expand(text: &str) -> String {
    let parts: Vec<&str> = text.split("$$").collect();
    assert!(!parts.iter().any(|part| part.contains("$(")), "{text}");
    parts.join("$")
}

fn command_line(container: &Value) -> Value {
    let words = items(&container["command"]).iter();
    let words = words.chain(items(&container["args"]));
    words.map(|word| expand(&text(word))).collect()
}

fn launched_by(launcher: &[String], command: &Value) -> Value {
    let launcher = launcher.iter().map(|word| json!(word));
    launcher.chain(items(command).iter().cloned()).collect()
}

/// If `value` is a path in one of the mounts, where that is here. Otherwise `value` itself.
fn with_local_path(mounts: &[Mount], value: &str) -> String {
    for mount in mounts {
        if let Some(rest) = value.strip_prefix(&mount.path) {
            return format!("{}{rest}", mount.dir.display());
        }
    }
    value.into()
}

impl Pod<'_> {
    /// Runs the container's probe at a JSON pointer, such as `/readinessProbe`.
    pub fn probe(&self, pointer: &str) -> Output {
        let words = &self.container.pointer(pointer).unwrap()["exec"]["command"];
        let words = launched_by(&self.launcher, words);
        let mut command = self.node.container_command(&words, &self.env, &self.mounts);
        run(&mut command, b"")
    }

    #[track_caller]
    pub fn ready(mut self) -> Self {
        wait("the pod to be ready", || {
            assert!(self.is_running(), "the container exited");
            self.probe("/readinessProbe").code == 0
        });
        self
    }

    pub fn socket_dir(&self) -> &str {
        &self.env["SOCKET_DIR"]
    }

    fn is_running(&mut self) -> bool {
        self.process.child.try_wait().unwrap().is_none()
    }

    /// What the kubelet does within a minute of a change to the connection Secret.
    pub fn refresh_login(&self) {
        self.refresh_secret("login", "LOGIN_DIR");
    }

    /// The same for `<app>-internal`.
    pub fn refresh_replication_password(&self) {
        self.refresh_secret("replication", "REPLICATION_DIR");
    }

    fn refresh_secret(&self, volume: &str, variable: &str) {
        let stateful_set = format!("statefulsets/{}-statefulset", self.node.app);
        let template = self.node.ns.template(&stateful_set);
        let mut volumes = items(&template["spec"]["volumes"]).iter();
        let source = &volumes.find(|it| it["name"] == volume).unwrap()["secret"];
        let dir = Path::new(&self.env[variable]);
        self.node.project_secret(source, dir);
    }

    /// The container's processes.
    pub fn processes(&self) -> Vec<Pid> {
        descendants(Pid::from_child(&self.process.child))
    }

    /// The same for the scripts.
    pub fn refresh_scripts(&self) {
        let config_map = format!("{}-scripts", self.node.app);
        let dir = with_local_path(&self.mounts, "/scripts");
        self.node.project_config_map(&config_map, Path::new(&dir));
    }

    /// As the kubelet stops a container.
    pub fn stop(mut self) {
        self.process.signal(Signal::TERM);
        assert_eq!(self.process.exit_code(), Some(0));
    }

    /// Stops the container's processes where they are, and returns them. They are found by their
    /// parents, because PostgreSQL's leave their process group.
    pub fn freeze(&self) -> Vec<Pid> {
        let mut frozen = Vec::new();
        let mut generation = vec![Pid::from_child(&self.process.child)];
        while !generation.is_empty() {
            // Parents first, so that none starts a child after we have looked.
            signal(&generation, Signal::STOP);
            frozen.extend(&generation);
            generation = generation.into_iter().flat_map(children_of).collect();
        }
        frozen
    }
}

/// With the process itself.
pub fn descendants(process: Pid) -> Vec<Pid> {
    let mut all = Vec::new();
    let mut generation = vec![process];
    while !generation.is_empty() {
        all.extend(&generation);
        generation = generation.into_iter().flat_map(children_of).collect();
    }
    all
}

fn children_of(parent: Pid) -> Vec<Pid> {
    let parent_line = format!("\nPPid:\t{parent}\n");
    let mut children = Vec::new();
    for entry in fs::read_dir("/proc").unwrap().flatten() {
        let Ok(pid) = entry.file_name().to_string_lossy().parse() else {
            continue;
        };
        // A process may end while we look.
        let status = fs::read_to_string(entry.path().join("status")).unwrap_or_default();
        if status.contains(&parent_line) {
            children.extend(Pid::from_raw(pid));
        }
    }
    children
}

fn has_ended(pid: &Pid) -> bool {
    !Path::new(&format!("/proc/{pid}")).exists()
}

pub fn thaw(frozen: Vec<Pid>) {
    signal(&frozen, Signal::CONT);
}

fn signal(processes: &[Pid], signal: Signal) {
    for pid in processes {
        let _ = kill_process(*pid, signal);
    }
}

/// `kill -9` of everything in the container.
impl Drop for Pod<'_> {
    fn drop(&mut self) {
        if !self.is_running() {
            return;
        }
        let processes = self.freeze();
        signal(&processes, Signal::KILL);
        let _ = self.process.child.wait();
        if !std::thread::panicking() {
            wait("the container's processes to end", || {
                processes.iter().all(has_ended)
            });
        }
    }
}
