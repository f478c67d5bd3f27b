//! Reads one page of a list as it arrives, and holds only one item's text at a time. A whole page
//! of large Secrets can have hundreds of megabytes.

use http_body_util::BodyExt;
use kube::client::Body;
use serde::Deserialize;

use crate::scan::Scanner;

/// The items are inside the reply's map, and inside its only list.
const ITEM_DEPTH: usize = 2;

pub struct Page<T> {
    pub metadata: PageMetadata,
    pub items: Vec<T>,
}

#[derive(Deserialize)]
pub struct PageMetadata {
    /// Required, so that a reply that is no list is not taken for an empty one.
    #[serde(rename = "resourceVersion")]
    pub version: String,
    #[serde(default, rename = "continue")]
    pub next: String,
}

/// None if the reply is cut short or is no list, or if `convert` cannot read an item.
pub async fn read<T>(
    mut body: Body,
    convert: impl Fn(&str) -> Option<T>,
) -> kube::Result<Option<Page<T>>> {
    let mut splitter = Splitter::new(convert);
    while let Some(frame) = body.frame().await {
        if let Some(chunk) = frame?.data_ref()
            && splitter.take(chunk).is_none()
        {
            return Ok(None);
        }
    }
    Ok(splitter.finish())
}

struct Splitter<T, F> {
    convert: F,
    scanner: Scanner,
    /// How many maps and lists are open.
    depth: usize,
    is_in_the_list: bool,
    /// The reply so far, with a 0 in the place of each item.
    outline: Vec<u8>,
    /// The item that has begun to arrive.
    item: Vec<u8>,
    items: Vec<T>,
}

impl<T, F: Fn(&str) -> Option<T>> Splitter<T, F> {
    fn new(convert: F) -> Self {
        Self {
            convert,
            scanner: Scanner::default(),
            depth: 0,
            is_in_the_list: false,
            outline: Vec::new(),
            item: Vec::new(),
            items: Vec::new(),
        }
    }

    fn take(&mut self, chunk: &[u8]) -> Option<()> {
        let mut copied = 0;
        for (index, &byte) in chunk.iter().enumerate() {
            if !self.scanner.is_structure(byte) {
                continue;
            }
            if matches!(byte, b'{' | b'[') {
                if self.is_between_items() {
                    self.outline.extend_from_slice(&chunk[copied..index]);
                    copied = index;
                }
                self.depth += 1;
                if self.depth == ITEM_DEPTH {
                    self.is_in_the_list = byte == b'[';
                }
            } else if matches!(byte, b'}' | b']') {
                self.depth = self.depth.checked_sub(1)?;
                if self.is_between_items() {
                    self.item.extend_from_slice(&chunk[copied..=index]);
                    copied = index + 1;
                    self.end_item()?;
                }
            }
        }
        if self.is_in_the_list && self.depth > ITEM_DEPTH {
            self.item.extend_from_slice(&chunk[copied..]);
        } else {
            self.outline.extend_from_slice(&chunk[copied..]);
        }
        Some(())
    }

    fn is_between_items(&self) -> bool {
        self.is_in_the_list && self.depth == ITEM_DEPTH
    }

    fn end_item(&mut self) -> Option<()> {
        let json = str::from_utf8(&self.item).ok()?;
        self.items.push((self.convert)(json)?);
        self.item.clear();
        self.outline.push(b'0');
        Some(())
    }

    fn finish(self) -> Option<Page<T>> {
        #[derive(Deserialize)]
        struct Outline {
            metadata: PageMetadata,
            items: Option<Vec<u8>>,
        }
        let outline: Outline = serde_json::from_slice(&self.outline).ok()?;
        let is_whole = outline.items.unwrap_or_default().len() == self.items.len();
        is_whole.then_some(Page {
            metadata: outline.metadata,
            items: self.items,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ITEMS: [&str; 2] = [r#"{"a": "}]\"\\", "b": [{}]}"#, r#"{"c": "é"}"#];

    fn split(reply: &[u8], chunk_size: usize) -> Option<Page<String>> {
        let mut splitter = Splitter::new(|json: &str| Some(json.to_owned()));
        for chunk in reply.chunks(chunk_size) {
            splitter.take(chunk)?;
        }
        splitter.finish()
    }

    #[test]
    fn a_page_is_the_same_however_it_arrives_and_no_part_of_one_is_a_page() {
        let items = format!(r#""items": [{}]"#, ITEMS.join(", "));
        let metadata = r#""metadata": {"resourceVersion": "7", "continue": "[", "more": {}}"#;
        for reply in [
            format!("{{{items}, {metadata}}}"),
            format!("{{{metadata}, {items}}}"),
        ] {
            let reply = reply.as_bytes();
            for size in 1..reply.len() {
                let page = split(reply, size).unwrap();
                assert_eq!(page.items, ITEMS);
                assert_eq!([page.metadata.version, page.metadata.next], ["7", "["]);
                assert!(split(&reply[..size], 10).is_none(), "cut at {size}");
            }
        }
    }

    #[test]
    fn only_a_list_is_a_page() {
        for (rest, is_page) in [
            (r#""items": null"#, true),
            (r#""items": []"#, true),
            (r#""items": [1]"#, false),
            (r#""items": [{} {}]"#, false),
            (r#""other": [{}]"#, false),
            (r#""items": []}}"#, false),
        ] {
            let reply = format!(r#"{{"metadata": {{"resourceVersion": "7"}}, {rest}}}"#);
            assert_eq!(split(reply.as_bytes(), 10).is_some(), is_page, "{rest}");
        }
        assert!(split(br#"{"metadata": {}, "items": []}"#, 10).is_none());
    }
}
