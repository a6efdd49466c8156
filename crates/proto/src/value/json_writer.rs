use super::json::write_string;
use super::{Json, Text};

/// Builds a [`Json`] document out of parts that need no further check.
///
/// The caller writes one value, gives each member of an object a key of its own, and keeps nesting
/// to a few hundred levels.
///
/// ```
/// use rowcast_proto::JsonWriter;
///
/// let mut json = JsonWriter::new();
/// json.object(|json| json.key("sizes").array(|json| (1..3).for_each(|n| json.integer(n))));
/// assert_eq!(json.finish().as_str(), r#"{"sizes":[1,2]}"#);
/// ```
#[derive(Debug, Default)]
pub struct JsonWriter(
    // Checking the whole for UTF-8 once is quicker than checking each short string.
    Vec<u8>,
);

impl JsonWriter {
    /// A writer that has written nothing.
    pub fn new() -> JsonWriter {
        JsonWriter::default()
    }

    /// The same, with room for so many bytes.
    pub fn with_capacity(bytes: usize) -> JsonWriter {
        JsonWriter(Vec::with_capacity(bytes))
    }

    #[inline]
    fn next(&mut self) -> &mut Vec<u8> {
        if !matches!(self.0.last(), None | Some(b'{' | b'[' | b':')) {
            self.0.push(b',');
        }
        &mut self.0
    }

    /// An object, whose members `members` writes: a key and then a value for each.
    pub fn object(&mut self, members: impl FnOnce(&mut JsonWriter)) {
        self.next().push(b'{');
        members(self);
        self.0.push(b'}');
    }

    /// An array, whose items `items` writes.
    pub fn array(&mut self, items: impl FnOnce(&mut JsonWriter)) {
        self.next().push(b'[');
        items(self);
        self.0.push(b']');
    }

    /// The key of the next value.
    #[inline]
    pub fn key(&mut self, key: impl AsRef<[u8]>) -> &mut JsonWriter {
        self.text(key);
        self.0.push(b':');
        self
    }

    /// A string, from bytes that ought to be UTF-8. It is escaped as [`Text`] is.
    #[inline]
    pub fn text(&mut self, text: impl AsRef<[u8]>) {
        self.string(text.as_ref());
    }

    fn string(&mut self, bytes: &[u8]) {
        // Folding, unlike `all`, is vectorised.
        let is_plain = bytes.iter().fold(true, |so_far, &byte| {
            so_far & (b' '..0x7f).contains(&byte) & (byte != b'"') & (byte != b'\\')
        });
        if is_plain {
            self.next().push(b'"');
            self.0.extend_from_slice(bytes);
            self.0.push(b'"');
        } else {
            let mut literal = String::with_capacity(bytes.len() + 2);
            write_string(&mut literal, Text::from_bytes(bytes).as_str());
            self.value(&literal);
        }
    }

    #[inline]
    fn value(&mut self, json: &str) {
        self.next().extend_from_slice(json.as_bytes());
    }

    /// A whole number.
    pub fn integer(&mut self, number: i128) {
        self.value(itoa::Buffer::new().format(number));
    }

    /// A number, or a string for the values that JSON lacks.
    pub fn float(&mut self, number: f64) {
        match serde_json::Number::from_f64(number) {
            Some(number) => self.value(&number.to_string()),
            None => self.text(number.to_string().replace("inf", "Infinity")),
        }
    }

    /// `true` or `false`.
    pub fn bool(&mut self, flag: bool) {
        self.value(if flag { "true" } else { "false" });
    }

    /// A whole document.
    pub fn json(&mut self, json: &Json) {
        self.value(json.as_str());
    }

    /// The document; `null` if nothing was written.
    pub fn finish(self) -> Json {
        let text = String::from_utf8(self.0).expect("only ASCII and whole strings are written");
        Json::trusted(if text.is_empty() { "null".to_owned() } else { text })
    }
}
