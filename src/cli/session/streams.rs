//! Connects this process's input and output to a command in a pod.

use std::io::IsTerminal;

use crossterm::terminal;
use futures::{Sink, SinkExt};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::api::{AttachParams, AttachedProcess, TerminalSize};
use tokio::io::{self, AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::signal::unix::{SignalKind, signal};

use crate::error::{Error, Result};

/// kube's own buffers are too small for a dump.
const BUFFER: usize = 64 << 10;

pub fn has_terminal() -> bool {
    std::io::stdin().is_terminal() && std::io::stdout().is_terminal()
}

/// The command's output, and no input.
pub fn output_of(container: &str) -> AttachParams {
    AttachParams::default()
        .container(container)
        .max_stdout_buf_size(BUFFER)
}

/// A terminal has only one stream for output.
pub fn all_of(container: &str) -> AttachParams {
    let tty = has_terminal();
    output_of(container)
        .stdin(true)
        .max_stdin_buf_size(BUFFER)
        .tty(tty)
        .stderr(!tty)
}

/// Until the command ends. Returns the server's word on that.
pub async fn connect(mut process: AttachedProcess) -> Result<Option<Status>> {
    let sizes = process.terminal_size();
    let _raw = sizes.as_ref().map(|_| RawMode::enter()).transpose()?;
    let input = process.stdin();
    let feed = async {
        tokio::join!(send_input(input), send_sizes(sizes));
        std::future::pending().await
    };
    tokio::select! {
        status = drain(&mut process, io::stdout(), io::stderr()) => status,
        never = feed => never,
    }
}

/// Copies the command's output until it ends.
pub async fn drain(
    process: &mut AttachedProcess,
    out: impl AsyncWrite + Unpin,
    err: impl AsyncWrite + Unpin,
) -> Result<Option<Status>> {
    let status = process.take_status();
    tokio::try_join!(copy(process.stdout(), out), copy(process.stderr(), err))
        .map_err(|cause| Error::Message(format!("cannot write the output: {cause}")))?;
    Ok(status.expect("it is taken once").await)
}

async fn copy(
    from: Option<impl AsyncRead + Unpin>,
    mut to: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    match from {
        Some(mut from) => io::copy(&mut from, &mut to).await.map(drop),
        None => Ok(()),
    }
}

/// A command may well end without reading all of it.
async fn send_input(to: Option<impl AsyncWrite + Unpin>) {
    if let Some(mut to) = to {
        let _ = io::copy(&mut io::stdin(), &mut to).await;
        let _ = to.shutdown().await;
    }
}

async fn send_sizes(to: Option<impl Sink<TerminalSize> + Unpin>) {
    let (Some(mut to), Ok(mut changes)) = (to, signal(SignalKind::window_change())) else {
        return;
    };
    while let Ok((width, height)) = terminal::size()
        && to.send(TerminalSize { width, height }).await.is_ok()
    {
        changes.recv().await;
    }
}

/// The error is for a command that has not run, or whose end is not known.
pub fn exit_code(status: Option<Status>) -> Result<u8> {
    let Some(status) = status else {
        return Err(Error::Message(
            "the connection was lost before the command ended, so its pod is ended too".into(),
        ));
    };
    if status.status.as_deref() == Some("Success") {
        return Ok(0);
    }
    let mut causes = status
        .details
        .iter()
        .flat_map(|it| it.causes.iter().flatten());
    let cause = causes.find(|it| it.reason.as_deref() == Some("ExitCode"));
    let code = cause.and_then(|it| it.message.as_ref()?.parse().ok());
    code.ok_or_else(|| {
        Error::Message(format!(
            "the command did not run: {}",
            status.message.unwrap_or_default()
        ))
    })
}

/// Every key goes to the pod, Ctrl-C included, until this is dropped.
struct RawMode;

impl RawMode {
    fn enter() -> Result<Self> {
        terminal::enable_raw_mode()
            .map_err(|cause| Error::Message(format!("cannot set up the terminal: {cause}")))?;
        Ok(Self)
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = terminal::disable_raw_mode();
    }
}
