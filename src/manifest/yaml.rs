//! YAML or JSON text as the values that kubectl makes of it, with the line of each field.

use std::collections::BTreeSet;

use serde_json::value::RawValue;
use serde_json::{Map, Value};
use serde_saphyr::{DuplicateKeyPolicy, Error, MergeKeyPolicy, NonFiniteFloatPolicy, Tagged};

use super::written::{Form, Written};
use crate::objects::items;

const MAX_DEPTH: usize = 64;
const MAX_NODES: usize = 1_000_000;
/// YAML's own rule, which JSON does not have.
const MAX_KEY_LENGTH: usize = 1024;
const MERGE_KEY: &str = "<<";

/// One step on the way from a document to a value in it.
#[derive(Clone, PartialEq)]
pub enum Step {
    Field(String),
    Item(usize),
}

pub struct Document {
    pub value: Value,
    lines: Lines,
    /// Where in the value each is. They count only in an object that we have a use for.
    pub flaws: Vec<(Vec<Step>, Flaw)>,
}

/// What kubectl lets pass, and its writer can hardly have meant.
#[derive(Clone, Copy, PartialEq, strum::Display)]
pub enum Flaw {
    #[strum(to_string = "a key appears twice in one map; keep one")]
    RepeatedKey,
    #[strum(
        to_string = "kubectl replaces this key by that of the << below it, and Kustomize does not; move << to the top of the map"
    )]
    KeyBeforeMerge,
    #[strum(to_string = "<< takes a map, or a list of maps")]
    MergeOfNoMap,
    #[strum(to_string = "a tag is not known; if a value starts with !, put it in quotes")]
    UnknownTag,
    #[strum(to_string = "a number is infinite or not a number; put it in quotes")]
    NotFinite,
}

#[derive(Default)]
struct Lines {
    /// Counted from 1, or 0 where it is not known.
    own: u64,
    children: Vec<(Step, Lines)>,
}

impl Document {
    /// The line of what `path` leads to, or of as much of it as exists.
    pub fn line_of(&self, path: &[Step]) -> u64 {
        let mut lines = &self.lines;
        for step in path {
            match lines.children.iter().rfind(|(own, _)| own == step) {
                Some((_, child)) => lines = child,
                None => break,
            }
        }
        lines.own.max(1)
    }
}

pub struct ParseError {
    pub line: u64,
    pub cause: String,
}

/// The documents that are not empty.
pub fn parse(text: &str) -> Result<Vec<Document>, ParseError> {
    let json = json_as_yaml(text);
    let text = json.as_deref().unwrap_or(text);
    let options = serde_saphyr::options! {
        // `defaultMode: 0644`, as kubectl reads it.
        legacy_octal_numbers: true,
        with_snippet: false,
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        merge_keys: MergeKeyPolicy::AsOrdinary,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            max_documents: MAX_NODES,
            simple_key_max_lookahead: MAX_KEY_LENGTH,
            enforce_alias_anchor_ratio: false,
        },
    };
    let written: Vec<Written> = serde_saphyr::from_str_multiple_with_options(text, options)
        .map_err(|error| ParseError {
            line: error.location().map_or(1, |location| location.line()),
            cause: explain(&error, json.is_some()),
        })?;
    let documents = written.into_iter().map(|written| {
        let mut reader = Reader {
            text,
            path: Vec::new(),
            flaws: Vec::new(),
        };
        let (value, lines) = reader.read(written);
        Document {
            value,
            lines,
            flaws: reader.flaws,
        }
    });
    Ok(documents.filter(|it| !it.value.is_null()).collect())
}

/// None if the text is no JSON. kubectl reads two things in JSON that YAML does not allow: objects
/// one after another, as `jq` prints them, and unescaped characters that cannot be printed.
fn json_as_yaml(text: &str) -> Option<String> {
    let values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let objects = values.map(|it| it.ok().map(RawValue::get));
    let objects: Vec<&str> = objects.collect::<Option<_>>()?;
    if objects.len() > 1 {
        Some(escape_unprintable(&objects.join("\n--- ")))
    } else {
        Some(escape_unprintable(text))
    }
}

/// In JSON these can only be inside a string, where the escape means the same.
fn escape_unprintable(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        match character {
            '\u{7f}'..='\u{9f}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                escaped += &format!("\\u{:04x}", u32::from(character));
            }
            _ => escaped.push(character),
        }
    }
    escaped
}

/// The parser's own words can quote the input, so only its fixed phrases are passed on.
fn explain(error: &Error, is_json: bool) -> String {
    const QUOTE: &str =
        "if a value starts with a special character or holds \": \", put it in quotes";
    let too_much = format!(
        "this is more than {MAX_DEPTH} levels deep, \
         or has more than {MAX_NODES} values or too much text with its aliases expanded; simplify it"
    );
    match error.original_error() {
        Error::UnknownAnchor { .. } => format!("an alias has no anchor; {QUOTE}"),
        Error::Budget { .. }
        | Error::AliasError { .. }
        | Error::AliasReplayLimitExceeded { .. }
        | Error::AliasExpansionLimitExceeded { .. }
        | Error::AliasReplayStackDepthExceeded { .. } => too_much,
        Error::ExternalMessage { msg, .. } if msg.contains("recursion limit") => too_much,
        // In valid JSON, nothing else is wrong with a map.
        Error::ExternalMessage { msg, .. } if is_json && msg.contains("a flow mapping") => {
            format!("a key has more than {MAX_KEY_LENGTH} characters; shorten it")
        }
        Error::ExternalMessage { msg, .. } => {
            let before_any_quote = msg.split(['`', '\'', '"', ':']).next();
            let phrase = before_any_quote.unwrap_or_default().trim();
            format!("this is not valid YAML ({phrase}); check the indentation, and {QUOTE}")
        }
        _ => format!("this is not valid YAML; check the indentation, and {QUOTE}"),
    }
}

struct Reader<'a> {
    text: &'a str,
    /// The way to the value that is being read.
    path: Vec<Step>,
    flaws: Vec<(Vec<Step>, Flaw)>,
}

impl Reader<'_> {
    fn read(&mut self, written: Written) -> (Value, Lines) {
        let mut lines = Lines {
            own: written.referenced.line(),
            children: Vec::new(),
        };
        let Tagged(form, tag) = written.value;
        if tag.is_some_and(|it| it.starts_with('!') && !it.starts_with("!!")) {
            self.note(Flaw::UnknownTag);
        }
        let value = match form {
            Form::Scalar(value) => value,
            Form::NotFinite => self.as_text(written.defined.span()),
            Form::List(items) => self.read_list(items, &mut lines),
            Form::Map(entries) => self.read_map(entries, &mut lines),
        };
        (value, lines)
    }

    /// kubectl keeps a number that is too large as text, and refuses `.inf` and `.nan`.
    fn as_text(&mut self, span: serde_saphyr::Span) -> Value {
        let start = span.byte_offset().unwrap_or_default() as usize;
        let end = start + span.byte_len().unwrap_or_default() as usize;
        let text = self.text.get(start..end).unwrap_or_default();
        if !text.contains(|c: char| c.is_ascii_digit()) {
            self.note(Flaw::NotFinite);
        }
        text.into()
    }

    fn read_list(&mut self, items: Vec<Written>, lines: &mut Lines) -> Value {
        let mut values = Vec::new();
        for (index, item) in items.into_iter().enumerate() {
            self.path.push(Step::Item(index));
            let (value, its_lines) = self.read(item);
            values.push(value);
            lines.children.extend(self.path.pop().zip(Some(its_lines)));
        }
        values.into()
    }

    /// As in kubectl, whatever comes later wins, also if it is merged in.
    fn read_map(&mut self, entries: Vec<(Written, Written)>, lines: &mut Lines) -> Value {
        let mut map = Map::new();
        let mut own_keys = BTreeSet::new();
        for (key, value) in entries {
            let (key, key_lines) = self.read(key);
            // A key that reads as a number or a boolean is spelled as one.
            let name = key.as_str().map_or_else(|| key.to_string(), String::from);
            self.path.push(Step::Field(name.clone()));
            let (value, mut its_lines) = self.read(value);
            if name != MERGE_KEY && !own_keys.insert(name.clone()) {
                self.note(Flaw::RepeatedKey);
            }
            // A field is on the line of its key, wherever its value starts.
            its_lines.own = key_lines.own;
            lines.children.extend(self.path.pop().zip(Some(its_lines)));
            if name == MERGE_KEY {
                self.merge(&value, &mut map, &own_keys);
            } else {
                map.insert(name, value);
            }
        }
        map.into()
    }

    fn merge(
        &mut self,
        sources: &Value,
        map: &mut Map<String, Value>,
        own_keys: &BTreeSet<String>,
    ) {
        let sources = if sources.is_array() {
            items(sources)
        } else {
            std::slice::from_ref(sources)
        };
        // Among the maps of one list, the first wins.
        let mut merged = Map::new();
        for source in sources.iter().rev() {
            match source.as_object() {
                Some(fields) => merged.extend(fields.clone()),
                None => self.note_at(MERGE_KEY, Flaw::MergeOfNoMap),
            }
        }
        for (key, value) in merged {
            if own_keys.contains(&key) && map[&key] != value {
                self.note_at(&key, Flaw::KeyBeforeMerge);
            }
            map.insert(key, value);
        }
    }

    fn note_at(&mut self, key: &str, flaw: Flaw) {
        self.path.push(Step::Field(key.into()));
        self.note(flaw);
        self.path.pop();
    }

    fn note(&mut self, flaw: Flaw) {
        const MOST_FLAWS: usize = 10_000;
        if self.flaws.len() < MOST_FLAWS {
            self.flaws.push((self.path.clone(), flaw));
        }
    }
}
