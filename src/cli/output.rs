//! Results on stdout.

use std::io::{ErrorKind, Write};

use serde::Serialize;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::text::printable;

/// Colours are dropped unless stdout is a terminal that wants them. A reader that left, as `head` does, is no error.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = anstream::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
            Err(Error::Message(format!("cannot write the result: {cause}")))
        }
        _ => Ok(()),
    }
}

pub fn json(value: &impl Serialize) -> String {
    // JSON escapes only the first 32 control characters by itself.
    let escape = |c: char| match c {
        '\u{7f}'..='\u{9f}' | '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}' => format!("\\u{:04x}", u32::from(c)),
        _ => c.into(),
    };
    serde_json::to_string_pretty(value).unwrap_or_default().chars().map(escape).chain(["\n".into()]).collect()
}

pub fn yaml(value: &Value) -> String {
    // Unfolded, so that one changed field is one changed line.
    let options = serde_saphyr::ser_options! { folded_wrap_chars: 1 << 20, compact_list_indent: true };
    let text = serde_saphyr::to_string_with_options(value, options).unwrap_or_default();
    text.split_terminator('\n').map(|line| printable(line) + "\n").collect()
}

/// Breaks text from outside at spaces, into indented lines that fit 80 columns.
pub fn wrap(indent: &str, text: &str) -> String {
    let mut lines = vec![String::new()];
    for word in printable(text).split(' ') {
        match lines.last_mut() {
            Some(line) if line.is_empty() => line.push_str(word),
            Some(line) if indent.chars().count() + line.chars().count() + word.chars().count() < 79 => {
                *line += &format!(" {word}")
            }
            _ => lines.push(word.into()),
        }
    }
    lines.iter().map(|line| format!("{indent}{line}\n")).collect()
}

pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
