//! Logs and progress on stderr.

use std::io::{self, Write};
use std::sync::LazyLock;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use tracing::Level;
use tracing_subscriber::{
    Layer, filter::Targets, fmt, layer::SubscriberExt, util::SubscriberInitExt,
};

use crate::error::Error;
use crate::text::printable;

static PROGRESS: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::hidden);

#[derive(Clone, Copy)]
pub enum LogFormat {
    Text,
    Json,
}

/// `verbosity` is how often `-v` was given.
pub fn init(format: LogFormat, verbosity: u8) {
    let level = match verbosity {
        0 => Level::INFO,
        1 => Level::DEBUG,
        _ => Level::TRACE,
    };
    // Only our own lines, at any verbosity: the libraries log URLs, headers and whole bodies.
    let own_lines = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let layer = fmt::layer()
        .with_target(false)
        .with_writer(|| AboveProgress)
        .log_internal_errors(false);
    let layer = match format {
        LogFormat::Json => layer.json().flatten_event(true).boxed(),
        LogFormat::Text => layer.with_ansi(stderr_takes_colour()).boxed(),
    };
    tracing_subscriber::registry()
        .with(layer.with_filter(own_lines))
        .init();
    // A panic's message may quote a value.
    std::panic::set_hook(Box::new(|panic| {
        let place = panic
            .location()
            .map(ToString::to_string)
            .unwrap_or_default();
        tracing::error!(
            "app-reconciler {} has a fault at {place}; please report it",
            env!("CARGO_PKG_VERSION")
        );
    }));
}

fn stderr_takes_colour() -> bool {
    anstream::AutoStream::choice(&io::stderr()) != anstream::ColorChoice::Never
}

/// Reports the error that ends the process.
pub fn fatal(format: LogFormat, error: &Error) {
    let message = printable(&error.to_string());
    match format {
        LogFormat::Json => tracing::error!("{message}"),
        LogFormat::Text => {
            let _ = writeln!(io::stderr(), "error: {message}");
        }
    }
}

/// A remark that is no part of the result.
pub fn note(text: &str) {
    let _ = writeln!(io::stderr(), "note: {}", printable(text));
}

/// A bar that shows only on a terminal.
pub fn progress() -> &'static ProgressBar {
    let template = "{spinner} {pos}/{len} Applications {wide_bar} {elapsed}";
    if let Ok(style) = ProgressStyle::with_template(template) {
        PROGRESS.set_style(style);
    }
    PROGRESS.set_length(0);
    PROGRESS.set_draw_target(ProgressDrawTarget::stderr());
    PROGRESS.enable_steady_tick(Duration::from_millis(200));
    &PROGRESS
}

/// Writes to stderr with the progress bar out of the way.
struct AboveProgress;

impl Write for AboveProgress {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        PROGRESS.suspend(|| io::stderr().write_all(line))?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
