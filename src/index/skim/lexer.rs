//! Splits Rust into just enough tokens to find where items and bodies end.

use std::ops::Range;

use super::{NESTING_LIMIT, Stop};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Word,
    /// `r#word`, which is never a keyword. Its range leaves out the prefix.
    RawWord,
    Punct(u8),
    Open(u8),
    Close(u8),
    /// A literal or a lifetime.
    Other,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub(super) kind: Kind,
    pub(super) text: &'a str,
    pub(super) start: usize,
}

impl Token<'_> {
    pub(super) fn is_name(&self) -> bool {
        matches!(self.kind, Kind::Word | Kind::RawWord)
    }

    /// The text if this could be a keyword, and else nothing.
    pub(super) fn keyword(&self) -> &str {
        if self.kind == Kind::Word { self.text } else { "" }
    }
}

pub(super) struct Lexer<'a> {
    text: &'a str,
    pub(super) at: usize,
    /// The doc comments that were passed. They are tokens to syn, and costly ones.
    pub(super) docs: Vec<Range<usize>>,
    open: Vec<usize>,
}

/// The bytes that matter inside a group that is being skipped.
static SIGNIFICANT: [bool; 256] = {
    let mut table = [false; 256];
    let bytes = b"(){}[]\"'/";
    let mut index = 0;
    while index < bytes.len() {
        table[bytes[index] as usize] = true;
        index += 1;
    }
    table
};

fn is_word_byte(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | 0x80..)
}

impl<'a> Lexer<'a> {
    pub(super) fn new(text: &'a str, at: usize) -> Self {
        Self { text, at, docs: Vec::new(), open: Vec::new() }
    }

    /// The next token. Delimiters are checked against each other as they pass.
    pub(super) fn next(&mut self) -> Result<Token<'a>, Stop> {
        let token = self.peek()?;
        self.at = token.start + token.text.len() + if token.kind == Kind::RawWord { 2 } else { 0 };
        match token.kind {
            Kind::Open(_) => self.enter(token.start)?,
            Kind::Close(_) => self.leave(token.start)?,
            Kind::End => self.open.last().map_or(Ok(()), |&at| Err(Stop::Unclosed(at)))?,
            _ => {}
        }
        Ok(token)
    }

    pub(super) fn peek(&mut self) -> Result<Token<'a>, Stop> {
        self.skip_trivia()?;
        let start = self.at;
        let token = |kind, from, to| Token { kind, text: &self.text[from..to], start };
        Ok(match self.text.as_bytes()[start..] {
            [] => token(Kind::End, start, start),
            [b'r', b'#', first, ..] if is_word_byte(first) => {
                token(Kind::RawWord, start + 2, self.word_end(start + 2))
            }
            [first, ..] if is_word_byte(first) => token(Kind::Word, start, self.word_end(start)),
            [b'"', ..] => token(Kind::Other, start, self.string_end(start)?),
            [b'\'', ..] => token(Kind::Other, start, self.quote_end(start)),
            [byte @ (b'(' | b'[' | b'{'), ..] => token(Kind::Open(byte), start, start + 1),
            [byte @ (b')' | b']' | b'}'), ..] => token(Kind::Close(byte), start, start + 1),
            [byte, ..] => token(Kind::Punct(byte), start, start + 1),
        })
    }

    pub(super) fn depth(&self) -> usize {
        self.open.len()
    }

    /// Passes the rest of the innermost group. Most of the input goes through this loop.
    pub(super) fn skip_group(&mut self) -> Result<(), Stop> {
        let bytes = self.text.as_bytes();
        let depth = self.depth();
        while self.depth() >= depth.max(1) {
            let mut at = self.at;
            while at < bytes.len() && !SIGNIFICANT[bytes[at] as usize] {
                at += 1;
            }
            self.at = at + 1;
            match bytes.get(at) {
                None => return Err(Stop::Unclosed(self.open.last().copied().unwrap_or(0))),
                Some(b'(' | b'[' | b'{') => self.enter(at)?,
                Some(b')' | b']' | b'}') => self.leave(at)?,
                Some(b'"') => self.at = self.string_end(at)?,
                Some(b'\'') => self.at = self.quote_end(at),
                Some(_) => self.at = self.comment_end(at)?.unwrap_or(at + 1),
            }
        }
        Ok(())
    }

    fn enter(&mut self, at: usize) -> Result<(), Stop> {
        self.open.push(at);
        if self.depth() > NESTING_LIMIT { Err(Stop::TooDeep(at)) } else { Ok(()) }
    }

    fn leave(&mut self, at: usize) -> Result<(), Stop> {
        let bytes = self.text.as_bytes();
        let opener = self.open.pop();
        match (opener.map(|opener| bytes[opener]), bytes[at]) {
            (Some(b'('), b')') | (Some(b'['), b']') | (Some(b'{'), b'}') => Ok(()),
            _ => Err(Stop::Mismatched { at, opener }),
        }
    }

    fn skip_trivia(&mut self) -> Result<(), Stop> {
        let bytes = self.text.as_bytes();
        while self.at < bytes.len() {
            match bytes[self.at] {
                b' ' | b'\t'..=b'\r' => self.at += 1,
                b'/' => match self.comment_end(self.at)? {
                    Some(end) => self.at = end,
                    None => break,
                },
                _ => break,
            }
        }
        Ok(())
    }

    fn comment_end(&mut self, start: usize) -> Result<Option<usize>, Stop> {
        let bytes = self.text.as_bytes();
        let end = match bytes.get(start + 1) {
            Some(b'/') => {
                memchr::memchr(b'\n', &bytes[start..]).map_or(bytes.len(), |it| start + it)
            }
            Some(b'*') => {
                let mut at = start + 2;
                let mut depth = 1_usize;
                while depth > 0 {
                    (at, depth) = match bytes[at..] {
                        [b'/', b'*', ..] => (at + 2, depth + 1),
                        [b'*', b'/', ..] => (at + 2, depth - 1),
                        [_, ..] => (at + 1, depth),
                        [] => return Err(Stop::Unterminated(start, "comment")),
                    };
                }
                at
            }
            _ => return Ok(None),
        };
        if matches!(bytes.get(start + 2), Some(b'/' | b'!' | b'*')) {
            self.docs.push(start..end);
        }
        Ok(Some(end))
    }

    fn word_end(&self, mut at: usize) -> usize {
        let bytes = self.text.as_bytes();
        while at < bytes.len() && is_word_byte(bytes[at]) {
            at += 1;
        }
        at
    }

    /// Looks back from the quote for a raw prefix, so that skipping need not read words.
    fn string_end(&self, quote: usize) -> Result<usize, Stop> {
        let bytes = self.text.as_bytes();
        let hashes = bytes[..quote].iter().rev().take_while(|&&byte| byte == b'#').count();
        let is_raw = match bytes[..quote - hashes] {
            [ref before @ .., b'b' | b'c', b'r'] | [ref before @ .., b'r'] => {
                !before.last().is_some_and(|&byte| is_word_byte(byte))
            }
            _ => false,
        };
        let mut at = quote + 1;
        while let Some(found) = bytes.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest))
        {
            at += found + 1;
            match bytes[at - 1] {
                b'\\' => at += usize::from(!is_raw),
                _ if !is_raw => return Ok(at),
                _ if bytes[at..].starts_with(&bytes[quote - hashes..quote]) => {
                    return Ok(at + hashes);
                }
                _ => {}
            }
        }
        Err(Stop::Unterminated(quote, "string"))
    }

    /// The end of a character literal or of a lifetime.
    fn quote_end(&self, quote: usize) -> usize {
        let mut chars = self.text[quote + 1..].char_indices().map(|(at, c)| (quote + 1 + at, c));
        match (chars.next(), chars.next()) {
            (Some((_, '\\')), _) => {
                // The longest escape is `\u{10_FFFF}`, give or take underscores.
                chars.take(32).find(|&(_, c)| c == '\'').map_or(quote + 1, |(at, _)| at + 1)
            }
            (Some(_), Some((at, '\''))) => at + 1,
            (Some((_, 'r')), Some((at, '#'))) => self.word_end(at + 1),
            _ => self.word_end(quote + 1),
        }
    }
}
