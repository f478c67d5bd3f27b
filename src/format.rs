//! Values as JSON, YAML or wrapped prose. Nothing that comes out of here can steer a terminal.

use comfy_table::{Table, presets::NOTHING};
use serde::Serialize;
use serde_json::Value;

use crate::text::{printable, steers_terminal};

/// The longest line that `wrap` makes, unless a single word is longer.
const LINE_WIDTH: usize = 79;

pub fn json(value: &impl Serialize) -> String {
    let plain = serde_json::to_string_pretty(value).unwrap_or_default();
    let mut escaped = String::with_capacity(plain.len() + 1);
    for c in plain.chars() {
        // JSON escapes only the first 32 control characters by itself.
        if needs_escape(c) {
            escaped += &format!("\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    escaped + "\n"
}

pub fn yaml(value: &Value) -> String {
    // Unfolded, so that one changed field is one changed line.
    let options = serde_saphyr::ser_options! {
        folded_wrap_chars: 1 << 20,
        compact_list_indent: true,
    };
    let text = serde_saphyr::to_string_with_options(value, options).unwrap_or_default();
    // The writer escapes no character that changes the direction of text. JSON is YAML too.
    if text.contains(|c| needs_escape(c) && c != '\t') {
        return json(value);
    }
    text
}

fn needs_escape(c: char) -> bool {
    steers_terminal(c) && c != '\n'
}

/// Breaks text from outside at spaces, into indented lines that fit 80 columns.
pub fn wrap(indent: &str, text: &str) -> String {
    let options = textwrap::Options::new(LINE_WIDTH)
        .initial_indent(indent)
        .subsequent_indent(indent)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .break_words(false);
    textwrap::fill(&printable(text), options) + "\n"
}

/// Columns with no lines between them.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table.load_style(NOTHING).set_header(header);
    for row in rows {
        table.add_row(row.map(|cell| printable(&cell)));
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt() + "\n"
}

/// A count with its noun, such as "1 write" or "2 writes".
pub fn plural(count: usize, noun: &str) -> String {
    match count {
        1 => format!("1 {noun}"),
        _ => format!("{count} {noun}s"),
    }
}
