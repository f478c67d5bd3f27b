//! The flags. Doc comments here are `--help`.

use std::ffi::OsString;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::parser::ValueSource;
use clap::{
    ArgAction, ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum,
    ValueHint,
};
use kube::core::Selector;

use crate::cluster::{Scope, parse_selector};
use crate::error::Error;
use crate::fetch::Allowed;
use crate::manifest::{Depth, Files, Placed};
use crate::objects::names;
use crate::plan::Flags;
use crate::telemetry::logging::LogFormat;

const EXAMPLES: &str = "\
Examples:
  app-reconciler crd | kubectl apply -f -     install the CRD
  app-reconciler -n shop --dry-run            see what would be done
  app-reconciler -n shop                      do it, and keep doing it
  app-reconciler --dry-run -f apps/ -R        plan files before applying them
  app-reconciler status -n shop web           why is web not ready?
  app-reconciler rollback web --with-data     what would going back take?

Exit codes: 0 fine, 1 failure, 2 usage, 3 changes pending (--exit-code)";

/// The flags that only the loop reads, by their ids.
const FOR_THE_LOOP: [&str; 8] = [
    "interval",
    "watch",
    "once",
    "leader_elect",
    "lease_name",
    "listen",
    "secret_allow",
    "secret_ca_file",
];

/// Turns each Application into a running web app, with its PostgreSQL, migrations, backups and secrets.
#[derive(Parser)]
#[command(name = "app-reconciler", version, after_help = EXAMPLES, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub run: Run,
    #[command(flatten)]
    pub target: Target,
    /// The image that carries backups to and from a remote
    #[arg(
        long,
        global = true,
        default_value = "rclone/rclone:1.73.3",
        value_name = "IMAGE",
        value_parser = image,
        help_heading = "Backups"
    )]
    pub rclone_image: String,
    /// The image that backs up and restores the files on volumes
    #[arg(
        long,
        global = true,
        default_value = "restic/restic:0.18.1",
        value_name = "IMAGE",
        value_parser = image,
        help_heading = "Backups"
    )]
    pub restic_image: String,
    /// The format of logs, which go to stderr
    #[arg(
        long,
        global = true,
        value_enum,
        default_value_t,
        value_name = "FORMAT",
        help_heading = "Logs"
    )]
    pub log_format: Format,
    /// Log more: once for decisions, twice for every request
    #[arg(short, long, global = true, action = ArgAction::Count, help_heading = "Logs")]
    pub verbose: u8,
}

#[derive(Subcommand)]
pub enum Command {
    /// Print the CustomResourceDefinition
    Crd,
    /// Print the children of the Applications in files, with no cluster
    Render {
        /// A file, a directory, or - for standard input (repeatable)
        #[arg(short, long, required = true, value_name = "FILE")]
        filename: Vec<PathBuf>,
        /// Read subdirectories too
        #[arg(short = 'R', long)]
        recursive: bool,
        /// json is one v1 List
        #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
        output: ManifestFormat,
        /// Print the values in Secrets
        #[arg(long)]
        show_secrets: bool,
    },
    /// List Applications, or show one with its children and conditions
    Status {
        /// The Application to show
        name: Option<String>,
        /// The format of the result
        #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
        output: Format,
        /// Wait until it is ready; exit with 1 on a failure or the time-out
        #[arg(long, requires = "name")]
        wait: bool,
        /// How long to wait
        #[arg(long, requires = "wait", default_value = "10m", value_name = "TIME", value_parser = interval)]
        timeout: Duration,
    },
    /// Back up an Application's database now, and wait for the result
    Backup {
        /// The Application, whose spec has to have a backup
        name: String,
        /// How long to wait; the backup goes on after that
        #[arg(long, default_value = "1h", value_name = "TIME", value_parser = interval)]
        timeout: Duration,
    },
    /// List an Application's releases; * marks the one that serves
    History {
        /// The Application
        name: String,
        /// The format of the result
        #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
        output: Format,
    },
    /// List the backups that are in the storage, or download one
    Backups(BackupsArgs),
    /// Go back to an earlier release; without --yes, only show the edit and its plan
    Rollback(RollbackArgs),
    /// Run a command in a fresh pod of the version that serves, and exit with its code
    Run {
        #[command(flatten)]
        pod: PodArgs,
        /// The program and its arguments, which no shell reads
        #[arg(last = true, required = true)]
        command: Vec<String>,
    },
    /// Run psql in a fresh pod, with the app's login
    Psql {
        #[command(flatten)]
        pod: PodArgs,
        /// Arguments for psql, such as -c 'SELECT 1'
        #[arg(last = true)]
        args: Vec<String>,
    },
    /// Run the migration of files that are not applied on a copy of the real data
    Rehearse(RehearseArgs),
    /// Print a completion script
    Completions {
        /// The shell that will read it
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct PodArgs {
    /// The Application
    pub name: String,
    /// How long to wait for the pod to start
    #[arg(long, default_value = "5m", value_name = "TIME", value_parser = interval)]
    pub timeout: Duration,
}

#[derive(Args)]
pub struct BackupsArgs {
    #[command(flatten)]
    pub pod: PodArgs,
    /// The format of the list
    #[arg(
        short,
        long,
        value_enum,
        default_value_t,
        value_name = "FORMAT",
        conflicts_with = "download"
    )]
    pub output: Format,
    /// Fetch this backup's dump and keys
    #[arg(long, requires = "to", value_name = "BACKUP")]
    pub download: Option<String>,
    /// The folder for them
    #[arg(long, requires = "download", value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub to: Option<PathBuf>,
}

#[derive(Args)]
pub struct RehearseArgs {
    /// A file, a directory, or - for standard input (repeatable)
    #[arg(short, long, required = true, value_name = "FILE")]
    pub filename: Vec<PathBuf>,
    /// Read subdirectories too
    #[arg(short = 'R', long)]
    pub recursive: bool,
    /// The format of the result
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    pub output: PlanFormat,
}

#[derive(Args)]
pub struct RollbackArgs {
    /// The Application
    pub name: String,
    /// The release; the default is the last one that served before this one
    #[arg(long, value_name = "N")]
    pub to: Option<i64>,
    /// Also restore the backup from before the first migration after it, under a new database name
    #[arg(long)]
    pub with_data: bool,
    /// Make the edit, and wait until the app is ready
    #[arg(short, long)]
    pub yes: bool,
    /// How long to wait; the rollback goes on after that
    #[arg(long, default_value = "1h", value_name = "TIME", value_parser = interval)]
    pub timeout: Duration,
}

#[derive(Args)]
#[command(next_help_heading = "Cluster and scope")]
pub struct Target {
    /// The default is KUBECONFIG, then ~/.kube/config, then the pod's service account
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// A namespace to work in (repeatable); the default is the context's
    #[arg(short, long, global = true, value_name = "NS", value_parser = namespace)]
    pub namespace: Vec<String>,
    /// Work in every namespace
    #[arg(short = 'A', long, global = true, conflicts_with = "namespace")]
    pub all_namespaces: bool,
    /// A namespace to leave alone (repeatable); it wins over -n and -A
    #[arg(long, global = true, value_name = "NS", value_parser = namespace)]
    pub exclude_namespace: Vec<String>,
    /// Only Applications with these labels
    #[arg(short = 'l', long, global = true, value_parser = parse_selector)]
    pub selector: Option<Selector>,
}

#[derive(Args)]
pub struct Run {
    /// The time between ticks
    #[arg(long, default_value = "2s", value_name = "TIME", value_parser = interval)]
    pub interval: Duration,
    /// Follow watches instead of listing, and tick on change
    #[arg(long)]
    pub watch: bool,
    /// Tick until nothing is left to do, then exit
    #[arg(long)]
    pub once: bool,
    /// How many Applications are worked on at once
    #[arg(
        long,
        default_value_t = 16,
        value_name = "N",
        value_parser = clap::value_parser!(u16).range(1..=1024)
    )]
    pub concurrency: u16,
    /// Take over the Go controller's objects
    #[arg(long)]
    pub adopt: bool,

    /// Print the planned actions and exit; store nothing
    #[arg(long, help_heading = "Plan")]
    pub dry_run: bool,
    /// Plan as if this file, directory or - were applied (repeatable)
    #[arg(
        short,
        long,
        requires = "dry_run",
        value_name = "FILE",
        help_heading = "Plan"
    )]
    pub filename: Vec<PathBuf>,
    /// Read subdirectories too
    #[arg(short = 'R', long, requires = "filename", help_heading = "Plan")]
    pub recursive: bool,
    /// Also plan the deletion of stored Applications that are not in the files
    #[arg(long, requires = "filename", help_heading = "Plan")]
    pub prune: bool,
    /// Exit with 3 when there are actions
    #[arg(long, requires = "dry_run", help_heading = "Plan")]
    pub exit_code: bool,
    /// The format of the plan
    #[arg(
        short,
        long,
        requires = "dry_run",
        value_enum,
        default_value_t,
        value_name = "FORMAT",
        help_heading = "Plan"
    )]
    pub output: PlanFormat,
    /// The flags on the command line that a dry run does not read.
    #[arg(skip)]
    pub ignored: Vec<String>,

    /// Write only while holding a Lease in the pod's, or the context's, namespace
    #[arg(long, help_heading = "In a cluster")]
    pub leader_elect: bool,
    /// The Lease's name; give each shard its own
    #[arg(
        long,
        requires = "leader_elect",
        default_value = "app-reconciler",
        value_name = "NAME",
        value_parser = lease_name,
        help_heading = "In a cluster"
    )]
    pub lease_name: String,
    /// Serve /healthz, /readyz and /metrics here, such as :8080
    #[arg(long, value_name = "ADDR", value_parser = address, help_heading = "In a cluster")]
    pub listen: Option<SocketAddr>,

    /// Fetch only from these (repeatable); needed for loopback and link-local addresses
    #[arg(long, value_name = "HOST|CIDR", help_heading = "External secrets")]
    pub secret_allow: Vec<Allowed>,
    /// PEM certificates to trust besides the system's
    #[arg(long, value_name = "FILE", help_heading = "External secrets")]
    pub secret_ca_file: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum PlanFormat {
    #[default]
    Text,
    Json,
    Markdown,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum ManifestFormat {
    #[default]
    Yaml,
    Json,
}

impl From<Format> for LogFormat {
    fn from(format: Format) -> Self {
        match format {
            Format::Text => Self::Text,
            Format::Json => Self::Json,
        }
    }
}

impl Cli {
    /// Exits with 2 on a usage error.
    pub fn from_env() -> Self {
        let arguments = std::env::args_os().map(accept_go_spelling);
        let command = Self::command();
        let matches = command.clone().try_get_matches_from(arguments);
        let matches = matches.unwrap_or_else(|error| point_to_restores(error).exit());
        if let Some(subcommand) = matches.subcommand_name()
            && let Some(flag) = given_flag_of_a_run(&command, &matches)
        {
            exit_with_conflict(&format!("--{flag} cannot come before `{subcommand}`"));
        }
        let mut cli = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        let given = FOR_THE_LOOP
            .into_iter()
            .filter(|id| was_given(&matches, id));
        cli.run.ignored = given
            .map(|id| format!("--{}", id.replace('_', "-")))
            .collect();
        // The files say which namespaces are planned.
        if cli.target.all_namespaces && !cli.run.filename.is_empty() && !cli.run.prune {
            cli.run.ignored.push("--all-namespaces".into());
        }
        cli
    }

    pub fn planning(&self) -> Flags {
        Flags {
            adopt: self.run.adopt,
            rclone_image: self.rclone_image.clone(),
            restic_image: self.restic_image.clone(),
        }
    }
}

/// The Go controller took -kubeconfig, with one dash.
fn accept_go_spelling(argument: OsString) -> OsString {
    match argument.to_str() {
        Some(text) if text == "-kubeconfig" || text.starts_with("-kubeconfig=") => {
            format!("-{text}").into()
        }
        _ => argument,
    }
}

/// `restore` is what people type on a bad night, and the nearest name, `history`, is no help.
fn point_to_restores(mut error: clap::Error) -> clap::Error {
    const TIP: &str = "`rollback NAME --with-data` goes back to a release's backup, and the field \
                       database.spec.restore takes any other";
    let typed = error.get(ContextKind::InvalidSubcommand);
    if typed == Some(&ContextValue::String("restore".into())) {
        error.remove(ContextKind::SuggestedSubcommand);
        let tips = ContextValue::StyledStrs(vec![TIP.into()]);
        error.insert(ContextKind::Suggested, tips);
    }
    error
}

/// The first flag on the command line that only the default command reads.
fn given_flag_of_a_run<'a>(command: &'a clap::Command, matches: &ArgMatches) -> Option<&'a str> {
    let mut flags = command.get_arguments();
    let flag =
        flags.find(|flag| !flag.is_global_set() && was_given(matches, flag.get_id().as_str()))?;
    flag.get_long()
}

fn was_given(matches: &ArgMatches, id: &str) -> bool {
    matches.value_source(id) == Some(ValueSource::CommandLine)
}

pub fn depth(recursive: bool) -> Depth {
    if recursive {
        Depth::Recursive
    } else {
        Depth::OwnFiles
    }
}

fn exit_with_conflict(message: &str) -> ! {
    let error = Cli::command().error(ErrorKind::ArgumentConflict, message);
    error.exit()
}

impl Target {
    /// Exits with 2 if every namespace is excluded.
    pub fn scope(&self, default_namespace: &str) -> Scope {
        let mut scope = self.filters();
        if self.all_namespaces {
            scope.parts = vec![None];
            return scope;
        }

        let mut namespaces = self.namespace.clone();
        if namespaces.is_empty() {
            namespaces.push(default_namespace.into());
        }
        namespaces.sort();
        namespaces.dedup();
        namespaces.retain(|namespace| !self.exclude_namespace.contains(namespace));
        if namespaces.is_empty() {
            exit_with_conflict("--exclude-namespace leaves no namespace; add -A, or another -n");
        }
        scope.parts = namespaces.into_iter().map(Some).collect();
        scope
    }

    /// The Applications in `files` that these flags select, each with its namespace.
    pub fn place(&self, files: Files, default_namespace: &str) -> Result<Placed, Error> {
        let mut placed = files.place(&self.namespace, default_namespace)?;
        let filters = self.filters();
        placed.select(|application| {
            let is_excluded = filters.excluded.contains(application.namespace());
            !is_excluded && filters.selects(application)
        });
        Ok(placed)
    }

    /// A scope with no namespaces yet.
    pub fn filters(&self) -> Scope {
        Scope {
            parts: Vec::new(),
            excluded: self.exclude_namespace.iter().cloned().collect(),
            selector: self.selector.clone(),
        }
    }
}

fn namespace(text: &str) -> Result<String, &'static str> {
    const FIX: &str =
        "a namespace has up to 63 lower-case letters, digits and '-'; repeat the flag for several";
    let is_one_label = text.len() <= 63 && !text.contains('.');
    if !is_one_label || !names::is_valid(text) {
        return Err(FIX);
    }
    Ok(text.into())
}

fn lease_name(text: &str) -> Result<String, &'static str> {
    if !names::is_valid(text) {
        return Err("use lower-case letters, digits, '-' and '.'");
    }
    Ok(text.into())
}

fn image(text: &str) -> Result<String, &'static str> {
    if text.is_empty() || text.contains(char::is_whitespace) {
        return Err("give an image with its tag, such as rclone/rclone:1.73.3");
    }
    Ok(text.into())
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_millis(10)..=Duration::from_secs(24 * 60 * 60);
    match humantime::parse_duration(text) {
        Ok(time) if allowed.contains(&time) => Ok(time),
        _ => Err("give a time from 10ms to 24h with its unit, such as 2s"),
    }
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    const FIX: &str = "give a host and a port, such as 127.0.0.1:8080 or :8080";
    // A port alone means every interface.
    let host_and_port = if text.starts_with(':') {
        format!("[::]{text}")
    } else {
        text.into()
    };
    let mut addresses = host_and_port.to_socket_addrs().map_err(|_| FIX)?;
    addresses.next().ok_or(FIX)
}
