//! Words, strings and signs, and errors that point at them.

use std::str::FromStr;

use super::Error;

const SIGNS: &str = "()[]{},:=%@#";
/// Characters shown on each side of an error.
const EXCERPT_REACH: usize = 60;

/// A cursor over a text's tokens. A token is a slice of the text, which tells its place; the last is empty.
pub(super) struct Tokens<'a> {
    text: &'a str,
    tokens: Vec<&'a str>,
    pub position: usize,
}

pub(super) fn is_word(token: &str) -> bool {
    token.starts_with(is_word_character)
}

pub(super) fn is_string(token: &str) -> bool {
    token.starts_with('"')
}

fn is_word_character(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '.' | '+' | '-')
}

/// The text from its first token on.
pub(super) fn skip_blanks(mut text: &str) -> &str {
    loop {
        text = text.trim_start();
        match text.strip_prefix("//") {
            Some(comment) => text = comment.trim_start_matches(|c| c != '\n' && c != '\r'),
            None => return text,
        }
    }
}

/// Up to and with the closing quote, if that is on the same line.
fn string_length(text: &str) -> Option<usize> {
    let mut bytes = text.bytes().enumerate().skip(1);
    loop {
        match bytes.next()? {
            (at, b'"') => return Some(at + 1),
            (_, b'\\') => _ = bytes.next(),
            (_, b'\n') => return None,
            _ => {}
        }
    }
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Result<Self, Error> {
        let mut this = Self { text, tokens: Vec::new(), position: 0 };
        let mut rest = skip_blanks(text);
        while let Some(first) = rest.chars().next() {
            let length = match first {
                '"' => string_length(rest).ok_or_else(|| this.error(rest, "this string has no closing quote"))?,
                _ if SIGNS.contains(first) => 1,
                _ if is_word_character(first) => rest.find(|c| !is_word_character(c)).unwrap_or(rest.len()),
                _ => return Err(this.error(rest, format!("unexpected character {first:?} (U+{:04X})", first as u32))),
            };
            this.tokens.push(&rest[..length]);
            rest = skip_blanks(&rest[length..]);
        }
        this.tokens.push(&text[text.trim_end().len()..][..0]);
        Ok(this)
    }

    pub fn peek(&self) -> &'a str {
        self.tokens[self.position]
    }

    pub fn take(&mut self) -> &'a str {
        let token = self.peek();
        self.position += usize::from(!token.is_empty());
        token
    }

    /// Takes the next token if it is this one.
    pub fn accept(&mut self, token: &str) -> bool {
        self.peek() == token && !self.take().is_empty()
    }

    pub fn expect(&mut self, token: &str) -> Result<(), Error> {
        if self.accept(token) { Ok(()) } else { Err(self.unexpected(self.peek(), &format!("`{token}`"))) }
    }

    /// What `convert` makes of the next token, which is to be `wanted`.
    pub fn convert<T>(&mut self, wanted: &str, convert: impl FnOnce(&'a str) -> Option<T>) -> Result<T, Error> {
        let token = self.take();
        convert(token).ok_or_else(|| self.unexpected(token, wanted))
    }

    pub fn word(&mut self, wanted: &str) -> Result<&'a str, Error> {
        self.convert(wanted, |token| is_word(token).then_some(token))
    }

    pub fn number<T: FromStr>(&mut self, wanted: &str) -> Result<T, Error> {
        self.convert(wanted, |token| token.parse().ok())
    }

    pub fn string(&mut self) -> Result<String, Error> {
        self.convert("a string in quotes, with JSON's escapes", |token| serde_json::from_str(token).ok())
    }

    /// A word, or a string.
    pub fn name(&mut self) -> Result<String, Error> {
        if is_string(self.peek()) { self.string() } else { self.word("a name").map(Into::into) }
    }

    /// Moves to the next item of a list, or past the `end` of the list. The last item may have a comma too.
    pub fn has_item(&mut self, is_first: bool, end: &str) -> Result<bool, Error> {
        if !is_first && self.peek() != end && !self.accept(",") {
            return Err(self.unexpected(self.peek(), &format!("`,` or `{end}`")));
        }
        Ok(!self.accept(end))
    }

    /// `[a, b, c]`
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T, Error>) -> Result<Vec<T>, Error> {
        self.expect("[")?;
        let mut items = Vec::new();
        while self.has_item(items.is_empty(), "]")? {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn unexpected(&self, token: &'a str, wanted: &str) -> Error {
        let found = if token.is_empty() { "the end of the text".into() } else { format!("`{}`", visible(token)) };
        self.error(token, format!("expected {wanted}, found {found}"))
    }

    pub fn error(&self, at: &'a str, message: impl Into<String>) -> Error {
        let (before, after) = self.text.split_at(self.offset(at));
        let (line, column) = self.places([at])[0];
        let left = &before[before.rfind('\n').map_or(0, |end| end + 1)..];
        let left = visible(&left[left.char_indices().nth_back(EXCERPT_REACH - 1).map_or(0, |(at, _)| at)..]);
        let right = visible(after.lines().next().unwrap_or_default());
        let excerpt = format!("  {left}{right}\n  {}^", " ".repeat(left.chars().count()));
        Error::Syntax { line, column, message: message.into(), excerpt }
    }

    /// The line and column of each token.
    pub fn places(&self, tokens: impl IntoIterator<Item = &'a str>) -> Vec<(usize, usize)> {
        let starts: Vec<usize> = [0].into_iter().chain(self.text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let place = |token| {
            let offset = self.offset(token);
            let line = starts.partition_point(|&start| start <= offset);
            (line, self.text[starts[line - 1]..offset].chars().count() + 1)
        };
        tokens.into_iter().map(place).collect()
    }

    fn offset(&self, token: &str) -> usize {
        token.as_ptr().addr() - self.text.as_ptr().addr()
    }
}

/// The start of a text, with nothing in it that a terminal would act on.
fn visible(text: &str) -> String {
    text.chars().take(EXCERPT_REACH).map(|c| if c.is_control() { ' ' } else { c }).collect()
}
