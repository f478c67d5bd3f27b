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
    let mut unsafe_strings = UnsafeStrings::default();
    let safe_value = unsafe_strings.take_from(value);
    let text = serde_saphyr::to_string_with_options(&safe_value, options).unwrap_or_default();
    unsafe_strings.put_back(text)
}

fn needs_escape(c: char) -> bool {
    steers_terminal(c) && c != '\n'
}

/// The strings of a value that need escapes. The YAML writer sees a placeholder for each, and they
/// go back into its text as JSON strings, which are also YAML.
#[derive(Default)]
struct UnsafeStrings(Vec<String>);

impl UnsafeStrings {
    fn take_from(&mut self, value: &Value) -> Value {
        match value {
            Value::String(string) => self.take(string).into(),
            Value::Array(items) => items.iter().map(|item| self.take_from(item)).collect(),
            Value::Object(fields) => fields
                .iter()
                .map(|(key, field)| (self.take(key), self.take_from(field)))
                .collect(),
            other => other.clone(),
        }
    }

    fn take(&mut self, string: &str) -> String {
        if !string.contains(needs_escape) {
            return string.into();
        }
        let index = self.0.len();
        self.0.push(string.into());
        placeholder(index)
    }

    fn put_back(self, mut yaml: String) -> String {
        for (index, string) in self.0.iter().enumerate() {
            yaml = yaml.replace(&placeholder(index), json(string).trim_end());
        }
        yaml
    }
}

fn placeholder(index: usize) -> String {
    format!("AppReconcilerStandIn{index}x")
}

/// Breaks text from outside at spaces, into indented lines that fit 80 columns.
pub fn wrap(indent: &str, text: &str) -> String {
    let width = |text: &str| text.chars().count();
    let mut wrapped = String::new();
    let mut line = String::new();
    for word in printable(text).split(' ') {
        let width_with_word = width(indent) + width(&line) + 1 + width(word);
        if line.is_empty() {
            line = word.into();
        } else if width_with_word <= LINE_WIDTH {
            line.push(' ');
            line.push_str(word);
        } else {
            wrapped += &format!("{indent}{line}\n");
            line = word.into();
        }
    }
    wrapped + &format!("{indent}{line}\n")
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
