//! Reads what can be read of macros without expanding them.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;

use super::attributes::split;
use super::{Lowering, text};
use crate::cfg::Cfg;
use crate::diagnostic::Diagnostic;
use crate::index::syntax::{Attributes, Clues, Item, ItemKind, MacroCall, MacroRules};

impl Lowering<'_> {
    pub(super) fn macro_item(
        &mut self,
        defined: Option<&syn::Ident>,
        call: &syn::Macro,
        in_impl: bool,
    ) -> ItemKind {
        let written = self.written(&call.path);
        let tokens: Vec<_> = call.tokens.clone().into_iter().collect();
        let branches = match (defined, written.last()) {
            (Some(name), _) => {
                let wraps_in = self.wrapper_condition(&tokens);
                let clues = self.clues(&tokens);
                return ItemKind::MacroRules(
                    MacroRules { name: text(name), wraps_in, clues }.into(),
                );
            }
            (None, "include") => {
                let path =
                    split(call.tokens.clone()).pop().unwrap_or_default().into_iter().collect();
                let path = self
                    .parse(path, <syn::Expr as Parse>::parse)
                    .ok()
                    .and_then(|it| self.constant_text(&it));
                return ItemKind::Include { path, span: written.span };
            }
            (None, "cfg_if") => self.cfg_if(&tokens),
            (None, "cfg_select") => self.cfg_select(&tokens),
            (None, _) => None,
        };
        match branches {
            Some(branches) => self.branches(branches, in_impl),
            None => {
                // Its input need not be items, so what is wrong in there is no error.
                let error = self.error.take();
                let items = self.parse_items(call.tokens.clone(), in_impl).unwrap_or_default();
                self.error = error;
                let name =
                    crate::source::Name { text: written.last().to_owned(), span: written.span };
                let table = if name.text == "table" { super::table::table(&tokens) } else { None };
                let mut clues = self.clues(&tokens);
                clues.defines.extend(table.iter().map(|table| table.rust_name.clone()));
                ItemKind::MacroCall(MacroCall { name, items, clues, table })
            }
        }
    }

    /// The value of a literal, or of `concat!` over literals and the package's folder.
    fn constant_text(&self, text: &syn::Expr) -> Option<String> {
        let call = match text {
            syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(text), .. }) => {
                return Some(text.value());
            }
            syn::Expr::Macro(call) => &call.mac,
            _ => return None,
        };
        // The depth check has not looked inside macros.
        super::depth::check(call.tokens.clone(), 0).ok()?;
        let parts =
            call.parse_body_with(Punctuated::<syn::Expr, syn::Token![,]>::parse_terminated).ok()?;
        let joined: String =
            parts.iter().map(|part| self.constant_text(part)).collect::<Option<_>>()?;
        match self.written(&call.path).last() {
            "concat" => Some(joined),
            "env" if joined == "CARGO_MANIFEST_DIR" => self.krate.folder.to_str().map(String::from),
            _ => None,
        }
    }

    /// The first branch whose condition holds is the one that is compiled.
    fn branches(&mut self, branches: Vec<(Cfg, &Group)>, in_impl: bool) -> ItemKind {
        let mut lowered = Vec::new();
        let mut none_yet = Cfg::ALWAYS;
        for (condition, body) in branches {
            let cfg = none_yet.and(&condition);
            none_yet = none_yet.and(&condition.negated());
            if cfg.is_never() {
                continue;
            }
            match self.parse_items(body.stream(), in_impl) {
                Ok(items) => {
                    lowered.push(Item::branch(Attributes { cfg, ..Attributes::default() }, items))
                }
                Err(error) => drop(self.error.get_or_insert(error)),
            }
        }
        ItemKind::Branch(lowered)
    }

    fn parse_items(&mut self, tokens: TokenStream, in_impl: bool) -> Result<Vec<Item>, Diagnostic> {
        fn many<T: Parse>(input: ParseStream<'_>) -> syn::Result<Vec<T>> {
            // Some wrappers take their condition as `#![..]` ahead of the items.
            while input.peek(syn::Token![#]) && input.peek2(syn::Token![!]) {
                (0..3).try_for_each(|_| input.parse::<TokenTree>().map(drop))?;
            }
            std::iter::from_fn(|| (!input.is_empty()).then(|| input.parse())).collect()
        }
        Ok(if in_impl {
            self.impl_items(&self.parse(tokens, many)?)
        } else {
            self.items(&self.parse(tokens, many)?)
        })
    }

    /// `if #[cfg(a)] { .. } else if #[cfg(b)] { .. } else { .. }`
    fn cfg_if<'t>(&self, mut tokens: &'t [TokenTree]) -> Option<Vec<(Cfg, &'t Group)>> {
        use TokenTree::{Group, Ident, Punct};

        let mut branches = Vec::new();
        loop {
            tokens = match tokens {
                [] => return Some(branches),
                [Ident(word), rest @ ..] if word == "else" => rest,
                [Ident(word), Punct(_), Group(attribute), Group(body), rest @ ..]
                    if word == "if" =>
                {
                    branches.push((self.cfg_attribute(attribute)?, body));
                    rest
                }
                [Group(body)] => {
                    branches.push((Cfg::ALWAYS, body));
                    &[]
                }
                _ => return None,
            };
        }
    }

    /// `a => { .. } _ => { .. }`
    fn cfg_select<'t>(&self, tokens: &'t [TokenTree]) -> Option<Vec<(Cfg, &'t Group)>> {
        let arms = tokens.split_inclusive(
            |it| matches!(it, TokenTree::Group(it) if it.delimiter() == Delimiter::Brace),
        );
        let arms = arms.map(|arm| if is_punct(&arm[0], ',') { &arm[1..] } else { arm });
        let arms = arms.filter(|arm| !arm.is_empty()).map(|arm| match arm {
            [predicate @ .., _, arrow, TokenTree::Group(body)] if is_punct(arrow, '>') => {
                Some((self.predicate(predicate), body))
            }
            _ => None,
        });
        arms.collect()
    }

    /// The condition in `[cfg(..)]`.
    fn cfg_attribute(&self, brackets: &Group) -> Option<Cfg> {
        match &brackets.stream().into_iter().collect::<Vec<_>>()[..] {
            [TokenTree::Ident(name), TokenTree::Group(predicates)] if name == "cfg" => {
                Some(Cfg::all(split(predicates.stream()).iter().map(|it| self.predicate(it))))
            }
            _ => None,
        }
    }

    /// Recognizes `($($item:item)*) => { $( #[cfg(..)] $item )* }`, with any attributes.
    fn wrapper_condition(&self, rules: &[TokenTree]) -> Option<Cfg> {
        use TokenTree::{Group, Ident, Punct};

        let repeated = |group: &proc_macro2::Group| match &group
            .stream()
            .into_iter()
            .collect::<Vec<_>>()[..]
        {
            [Punct(_), Group(inner), Punct(_)] => {
                Some(inner.stream().into_iter().collect::<Vec<_>>())
            }
            _ => None,
        };
        let ([Group(pattern), _, _, Group(body)] | [Group(pattern), _, _, Group(body), Punct(_)]) =
            rules
        else {
            return None;
        };
        let pattern = repeated(pattern)?;
        let body = repeated(body)?;
        let ([_, Ident(bound), _, Ident(kind)], [attributes @ .., _, Ident(used)]) =
            (&pattern[..], &body[..])
        else {
            return None;
        };
        let conditions = attributes.chunks(2).map(|attribute| match attribute {
            [Punct(_), Group(brackets)] => {
                Some(self.cfg_attribute(brackets).unwrap_or(Cfg::ALWAYS))
            }
            _ => None,
        });
        conditions
            .collect::<Option<Vec<_>>>()
            .filter(|_| kind == "item" && bound == used)
            .map(Cfg::all)
    }

    fn clues(&self, tokens: &[TokenTree]) -> Clues {
        let mut clues = Clues::default();
        for argument in tokens.split(|token| is_punct(token, ',') || is_punct(token, ';')) {
            if let [TokenTree::Ident(name)] = argument {
                clues.defines.insert(text(name));
            }
        }
        self.gather(tokens, &mut clues);
        clues
    }

    fn gather(&self, tokens: &[TokenTree], clues: &mut Clues) {
        for (at, token) in tokens.iter().enumerate() {
            let word = match token {
                TokenTree::Ident(word) => word,
                TokenTree::Group(group) => {
                    self.gather(&group.stream().into_iter().collect::<Vec<_>>(), clues);
                    continue;
                }
                _ => continue,
            };
            let before = |back: usize, words: &[&str]| {
                let token = at.checked_sub(back).map(|at| &tokens[at]);
                matches!(token, Some(TokenTree::Ident(it)) if words.iter().any(|word| it == word))
            };
            let name = text(word);
            // A method call or a metavariable declares nothing.
            let is_use =
                at > 0 && (is_punct(&tokens[at - 1], '.') || is_punct(&tokens[at - 1], '$'));
            let lists = [
                (&mut clues.words, !is_use),
                (&mut clues.functions, before(1, &["fn"])),
                (&mut clues.implements, before(1, &["impl"])),
                (&mut clues.runtime_names, before(3, &["wolverine"])),
            ];
            for (list, belongs) in lists {
                if belongs && !list.contains(&name) {
                    list.insert(name.clone());
                }
            }
            if before(1, &["mod"]) && tokens.get(at + 1).is_some_and(|next| is_punct(next, ';')) {
                clues.modules.push(self.name(word));
            }
            if before(1, &["struct", "enum", "union", "trait", "type"]) {
                clues.defines.insert(name.clone());
            }
            if name.starts_with(char::is_uppercase) {
                clues.mentions.insert(name);
            }
        }
    }
}

fn is_punct(token: &TokenTree, wanted: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == wanted)
}
