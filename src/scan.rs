//! Finds the structure of JSON text without parsing it.

/// About how many bytes a parsed map, a list and each further entry take, however little they hold.
const MAP_WEIGHT: usize = 640;
const LIST_WEIGHT: usize = 128;
const ENTRY_WEIGHT: usize = 48;

/// A stored spec can have seven times as many maps, and a sync holds several copies.
const HEAVIEST_SPEC: usize = 15 << 20;
/// The same in words.
pub const SPEC_LIMIT: &str = "the limit of about 20,000 maps or 300,000 values";

pub fn is_too_heavy_a_spec(json: &str) -> bool {
    weight(json) > HEAVIEST_SPEC
}

/// Where in the text the next byte is.
#[derive(Clone, Copy, Default)]
pub enum Scanner {
    #[default]
    Outside,
    InString,
    AfterBackslash,
}

impl Scanner {
    /// Takes the next byte, and says whether it is outside every string.
    pub fn is_structure(&mut self, byte: u8) -> bool {
        *self = match (*self, byte) {
            (Scanner::Outside, b'"') => Scanner::InString,
            (Scanner::Outside, _) => return true,
            (Scanner::InString, b'"') => Scanner::Outside,
            (Scanner::InString, b'\\') => Scanner::AfterBackslash,
            (Scanner::InString | Scanner::AfterBackslash, _) => Scanner::InString,
        };
        false
    }
}

/// About how many bytes the text takes once it is parsed. For many small maps, that is fifty times
/// its length.
pub fn weight(json: &str) -> usize {
    let mut scanner = Scanner::default();
    let structure = json.bytes().filter(|byte| scanner.is_structure(*byte));
    let containers = structure.map(|byte| match byte {
        b'{' => MAP_WEIGHT,
        b'[' => LIST_WEIGHT,
        b',' => ENTRY_WEIGHT,
        _ => 0,
    });
    json.len() + containers.sum::<usize>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brackets_in_strings_weigh_nothing() {
        let json = r#"{"a\"{": ["\\", {}], "b": "[{"}"#;
        let structure = 2 * MAP_WEIGHT + LIST_WEIGHT + 2 * ENTRY_WEIGHT;
        assert_eq!(weight(json), json.len() + structure);
    }
}
