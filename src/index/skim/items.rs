//! Finds the extent of each item by its keyword and its delimiters.

use std::ops::Range;

use super::lexer::{Kind, Lexer, Token};
use super::{GLOB, Position, Skim, Stop, WATCHED_TYPE, mention};
use crate::index::Watchlist;

type Result<T = ()> = std::result::Result<T, Stop>;

pub(super) struct Skimmer<'a> {
    text: &'a str,
    lexer: Lexer<'a>,
    skim: Skim,
    watchlist: &'a Watchlist,
    /// Whether any body needs a second look, which few files do.
    may_have_local_items: bool,
}

/// What stands before an item's keyword.
#[derive(Clone, Copy)]
struct Lead {
    start: usize,
    is_test: bool,
    is_visible: bool,
    in_impl: bool,
}

impl<'a> Skimmer<'a> {
    pub(super) fn new(text: &'a str, start: usize, watchlist: &'a Watchlist) -> Self {
        let may_have_local_items = watchlist.may_be_in(text);
        let mut skim = Skim::default();
        skim.cuts.push(0..start);
        Self { text, lexer: Lexer::new(text, start), skim, watchlist, may_have_local_items }
    }

    pub(super) fn file(mut self) -> Result<Skim> {
        self.items(false)?;
        self.skim.cuts.append(&mut self.lexer.docs);
        self.skim.mentions.sort_unstable();
        self.skim.mentions.dedup();
        Ok(self.skim)
    }

    /// Reads items up to the end of the file or of the enclosing braces, and passes that end.
    fn items(&mut self, in_impl: bool) -> Result {
        loop {
            let next = self.lexer.peek()?;
            if matches!(next.kind, Kind::End | Kind::Close(_)) {
                return self.lexer.next().map(drop);
            }
            self.item(Lead { start: next.start, is_test: false, is_visible: false, in_impl })?;
        }
    }

    fn item(&mut self, mut lead: Lead) -> Result {
        loop {
            let token = self.lexer.next()?;
            let next = self.lexer.peek()?;
            match (token.kind, token.keyword(), next.kind, next.keyword()) {
                (Kind::Punct(b'#'), _, Kind::Punct(b'!'), _) => return self.inner_attribute(lead),
                (Kind::Punct(b'#'), ..) => {
                    let text = self.attribute()?;
                    lead.is_test |= matches!(text, "[cfg(test)]" | "[test]");
                }
                (_, "pub", ..) => {
                    lead.is_visible = true;
                    if self.eat(Kind::Open(b'('))? {
                        self.lexer.skip_group()?;
                    }
                }
                (_, "const", _, "fn" | "unsafe" | "async" | "extern") => {}
                (_, "unsafe" | "async" | "default" | "auto", Kind::Word, _) => {}
                (_, "extern", _, "crate") | (_, "use", ..) => return self.import(lead),
                (_, "extern", ..) => {
                    self.eat(Kind::Other)?;
                    if self.eat(Kind::Open(b'{'))? {
                        return self.cut_body();
                    }
                }
                (_, "mod", ..) if !lead.in_impl => return self.module(lead),
                (_, "fn", ..) => return self.function(lead),
                (_, "impl", ..) if !lead.in_impl => return self.impl_block(),
                (_, "const" | "static", ..) => return self.constant(lead),
                (_, "type", ..) => return self.alias(lead),
                (_, keyword @ ("struct" | "enum" | "trait"), ..)
                | (_, keyword @ "union", Kind::Word | Kind::RawWord, _) => {
                    return self.type_definition(keyword);
                }
                _ => return self.macro_item(lead, token),
            }
        }
    }

    fn inner_attribute(&mut self, lead: Lead) -> Result {
        self.lexer.next()?;
        if self.attribute()?.contains("cfg") && !lead.in_impl {
            self.skim.outline.push(lead.start..self.lexer.at);
        }
        Ok(())
    }

    /// Reads an attribute's brackets, and returns their text.
    fn attribute(&mut self) -> Result<&'a str> {
        let open = self.expect(|token| token.kind == Kind::Open(b'['))?;
        let mut name = "";
        while let next @ Token { kind: Kind::Word | Kind::RawWord | Kind::Punct(b':'), .. } =
            self.lexer.peek()?
        {
            name = if self.lexer.next()?.is_name() { next.text } else { name };
        }
        if matches!(name, "cfg_attr" | "derive") {
            self.group(|this, word| this.note(Position::Attribute, word.text))?;
        } else {
            self.note(Position::Attribute, name);
            self.lexer.skip_group()?;
        }
        Ok(&self.text[open.start..self.lexer.at])
    }

    fn module(&mut self, lead: Lead) -> Result {
        self.expect(Token::is_name)?;
        let inline =
            self.expect(|it| matches!(it.kind, Kind::Punct(b';') | Kind::Open(b'{')))?.text == "{";
        if lead.is_test {
            if inline {
                self.lexer.skip_group()?;
            }
            self.skim.cuts.push(lead.start..self.lexer.at);
            return Ok(());
        }
        self.skim.outline.push(lead.start..self.lexer.at);
        if inline {
            self.items(false)?;
            self.skim.outline.push(self.lexer.at - 1..self.lexer.at);
        }
        Ok(())
    }

    fn function(&mut self, lead: Lead) -> Result {
        let name = self.expect(Token::is_name)?;
        if lead.in_impl {
            self.skim.mentions.push(mention(Position::Method, name.text));
        }
        if self.header(None, true)? {
            let body = self.lexer.at;
            self.cut_body()?;
            if !lead.is_test {
                self.note_local_functions(body..self.lexer.at)?;
            }
        }
        Ok(())
    }

    fn impl_block(&mut self) -> Result {
        if self.header(Some(Position::ImplHeader), true)? {
            self.items(true)
        } else {
            Err(Stop::Unrecognized)
        }
    }

    fn type_definition(&mut self, keyword: &str) -> Result {
        let name = self.expect(Token::is_name)?;
        self.note(Position::TypeName, name.text);
        match (self.header(None, false)?, keyword) {
            (true, "struct") => self.lexer.skip_group(),
            (true, "trait") => self.cut_trait_body(),
            (true, _) => self.cut_body(),
            (false, _) => Ok(()),
        }
    }

    fn cut_trait_body(&mut self) -> Result {
        let start = self.lexer.at;
        let docs = self.lexer.docs.len();
        let mut follows_fn = false;
        loop {
            let token = self.lexer.next()?;
            match token.kind {
                Kind::Open(_) => self.lexer.skip_group()?,
                Kind::Close(_) | Kind::End => break,
                _ if follows_fn => {
                    self.skim.mentions.push(mention(Position::TraitMethod, token.text))
                }
                _ => {}
            }
            follows_fn = token.keyword() == "fn";
        }
        self.lexer.docs.truncate(docs);
        self.skim.cuts.push(start..self.lexer.at - 1);
        Ok(())
    }

    fn alias(&mut self, lead: Lead) -> Result {
        let name = self.expect(Token::is_name)?;
        if !lead.in_impl {
            self.note(Position::TypeName, name.text);
        }
        self.statement(|this, token| {
            if token.is_name() && !lead.in_impl {
                this.skim.renames.push((name_range(token), name_range(name)));
                if lead.is_visible {
                    this.note(Position::Export, token.text);
                }
            }
        })
    }

    fn import(&mut self, lead: Lead) -> Result {
        let mut recent = [None; 2];
        self.statement(|this, token| {
            this.note_rename(&mut recent, token);
            if lead.is_visible && (token.is_name() || token.text == GLOB) {
                this.note(Position::Export, token.text);
            }
        })
    }

    fn constant(&mut self, lead: Lead) -> Result {
        let anonymous = self.expect(Token::is_name)?.text == "_";
        let start = self.lexer.at;
        let mut value = None;
        let mut angles = 0_usize;
        let mut previous = Kind::End;
        loop {
            let token = self.lexer.next()?;
            match token.kind {
                Kind::Punct(b';') => break,
                Kind::Open(_) if anonymous => {
                    self.group(|this, word| this.note(Position::Macro, word.text))?;
                }
                Kind::Open(_) => self.lexer.skip_group()?,
                Kind::Punct(b'<') => angles += 1,
                Kind::Punct(b'>') if previous != Kind::Punct(b'-') => {
                    angles = angles.saturating_sub(1)
                }
                Kind::Punct(b'=') if angles == 0 => value = value.or(Some(self.lexer.at)),
                _ => self.check_inside_item(token, false)?,
            }
            previous = token.kind;
        }
        self.skim.cuts.push(match value {
            Some(value) if !anonymous => value..self.lexer.at - 1,
            _ => lead.start..self.lexer.at,
        });
        if lead.is_test { Ok(()) } else { self.note_local_functions(start..self.lexer.at) }
    }

    fn macro_item(&mut self, lead: Lead, first: Token<'a>) -> Result {
        let mut name = first;
        while !self.eat(Kind::Punct(b'!'))? {
            // A path's words have colons between them.
            let next = self.lexer.next()?;
            let in_path = |token: Token<'_>| token.is_name() || token.kind == Kind::Punct(b':');
            if !in_path(name) || !in_path(next) || (name.is_name() && next.is_name()) {
                return Err(Stop::Unrecognized);
            }
            name = next;
        }
        let is_definition = name.text == "macro_rules" && self.lexer.peek()?.is_name();
        if is_definition {
            self.lexer.next()?;
        }
        self.note(Position::Macro, name.text);
        let open = self.expect(|token| matches!(token.kind, Kind::Open(_)) && name.is_name())?;

        let mut shapes_tree = name.text.starts_with("include");
        let mut words = 0;
        let mut recent = [None; 2];
        self.group(|this, word| {
            words += 1;
            this.note(Position::Macro, word.text);
            let is_declared = recent[1]
                .is_some_and(|it: Token<'_>| matches!(it.text, "fn" | "wolverine" | "impl"));
            shapes_tree |= is_definition && (this.watchlist.has_macro_word)(word.text, is_declared);
            this.note_rename(&mut recent, word);
            shapes_tree |=
                matches!(word.text, "mod" | "include" | "include_generated" | "macro_rules");
            shapes_tree |= is_definition && word.text == "item";
        })?;
        if open.text != "{" {
            self.expect(|token| token.kind == Kind::Punct(b';'))?;
        }
        // A call with no input may be of a macro that declares modules.
        if (shapes_tree || words == 0) && !lead.in_impl {
            self.skim.outline.push(lead.start..self.lexer.at);
        }
        Ok(())
    }

    /// Reads up to `;` or to the `{` of a body, and says whether it was a body.
    fn header(&mut self, position: Option<Position>, allow_impl: bool) -> Result<bool> {
        let mut angles = 0_usize;
        let mut recent = [Kind::End; 2];
        loop {
            let token = self.lexer.next()?;
            let is_macro_input = matches!(recent, [Kind::Word | Kind::RawWord, Kind::Punct(b'!')]);
            match (token.kind, position) {
                (Kind::Punct(b';'), _) => return Ok(false),
                (Kind::Open(b'{'), _) if angles == 0 && !is_macro_input => return Ok(true),
                (Kind::Open(_), Some(position)) => {
                    self.group(|this, word| this.note(position, word.text))?
                }
                (Kind::Open(_), None) => self.lexer.skip_group()?,
                (Kind::Punct(b'<'), _) => angles += 1,
                (Kind::Punct(b'>'), _) if recent[1] != Kind::Punct(b'-') => {
                    angles = angles.saturating_sub(1)
                }
                _ => self.check_inside_item(token, allow_impl)?,
            }
            if let (Some(position), true) = (position, token.is_name()) {
                self.note(position, token.text);
            }
            recent = [recent[1], token.kind];
        }
    }

    /// Gives `visit` each token up to the `;` that ends an item.
    fn statement(&mut self, mut visit: impl FnMut(&mut Self, Token<'a>)) -> Result {
        let depth = self.lexer.depth();
        loop {
            let outermost = self.lexer.depth() == depth;
            let token = self.lexer.next()?;
            match token.kind {
                Kind::Punct(b';') if outermost => return Ok(()),
                _ if outermost => self.check_inside_item(token, false)?,
                _ => {}
            }
            visit(self, token);
        }
    }

    /// A missing `;` must not let one item swallow the next.
    fn check_inside_item(&mut self, token: Token<'a>, allow_impl: bool) -> Result {
        let starts_item = match token.keyword() {
            "pub" | "struct" | "enum" | "trait" | "mod" => true,
            "impl" => !allow_impl,
            "fn" => self.lexer.peek()?.is_name(),
            _ => matches!(token.kind, Kind::End | Kind::Close(_)),
        };
        if starts_item { Err(Stop::Unrecognized) } else { Ok(()) }
    }

    /// Gives `visit` each word in the rest of the innermost group.
    fn group(&mut self, mut visit: impl FnMut(&mut Self, Token<'a>)) -> Result {
        let depth = self.lexer.depth();
        while self.lexer.depth() >= depth {
            let token = self.lexer.next()?;
            if token.is_name() {
                visit(self, token);
            }
        }
        Ok(())
    }

    fn cut_body(&mut self) -> Result {
        let start = self.lexer.at;
        let docs = self.lexer.docs.len();
        self.lexer.skip_group()?;
        self.lexer.docs.truncate(docs);
        self.skim.cuts.push(start..self.lexer.at - 1);
        Ok(())
    }

    fn note_local_functions(&mut self, body: Range<usize>) -> Result {
        if !self.may_have_local_items || !self.watchlist.may_be_in(&self.text[body.clone()]) {
            return Ok(());
        }
        let mut lexer = Lexer::new(self.text, body.start);
        let mut recent = [""; 3];
        let mut watched_depth = None;
        let mut marked = false;
        // The last byte closes the body, whose opening this lexer has not seen.
        while lexer.peek()?.start < body.end - 1 {
            let token = lexer.next()?;
            match (recent, token.text) {
                ([_, "impl", name], "{") if (self.watchlist.has_type)(name) => {
                    watched_depth = Some(lexer.depth())
                }
                ([_, "mod", name], "{") if (self.watchlist.has_module)(name) => {
                    watched_depth = Some(lexer.depth())
                }
                (["wolverine", ":", ":"], name) => marked |= (self.watchlist.has_attribute)(name),
                ([.., name], "for") if (self.watchlist.has_trait)(name) => marked = true,
                ([.., "fn"], name) if token.is_name() => {
                    let is_marked = std::mem::take(&mut marked);
                    if is_marked
                        || ((self.watchlist.has_function)(name)
                            && watched_depth == Some(lexer.depth()))
                    {
                        self.skim.local_functions.push((name_range(token), is_marked));
                    }
                }
                _ => watched_depth = watched_depth.filter(|&depth| depth <= lexer.depth()),
            }
            recent = [recent[1], recent[2], token.text];
        }
        Ok(())
    }

    fn note(&mut self, position: Position, name: &str) {
        self.skim.mentions.push(mention(position, name));
        if (self.watchlist.has_type)(name)
            && !matches!(position, Position::Attribute | Position::Export)
        {
            self.skim.mentions.push(mention(Position::TypeName, WATCHED_TYPE));
        }
    }

    /// Notes `a as b`, and `type b = a` inside a macro's words.
    fn note_rename(&mut self, recent: &mut [Option<Token<'a>>; 2], token: Token<'a>) {
        if token.is_name() {
            match *recent {
                [Some(from), Some(Token { text: "as", .. })] => {
                    self.skim.renames.push((name_range(from), name_range(token)));
                }
                [Some(Token { text: "type", .. }), Some(to)] => {
                    self.skim.renames.push((name_range(token), name_range(to)));
                }
                _ => {}
            }
            // In `a::{self as b}`, the name that is renamed is the one before `self`.
            if token.text != "self" {
                *recent = [recent[1], Some(token)];
            }
        }
    }

    fn eat(&mut self, kind: Kind) -> Result<bool> {
        let found = self.lexer.peek()?.kind == kind;
        if found {
            self.lexer.next()?;
        }
        Ok(found)
    }

    fn expect(&mut self, wanted: impl Fn(&Token<'a>) -> bool) -> Result<Token<'a>> {
        Some(self.lexer.next()?).filter(wanted).ok_or(Stop::Unrecognized)
    }
}

fn name_range(token: Token<'_>) -> Range<usize> {
    let start = token.start + if token.kind == Kind::RawWord { 2 } else { 0 };
    start..start + token.text.len()
}
