//! Expands the macros whose meaning is well known, and finds the expressions in the input of others.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use syn::parse::discouraged::Speculative;
use syn::parse::{ParseStream, Parser};

use super::expressions::tuple;
use super::{BodyLowering, text};
use crate::index::body::{Arguments, Expr, Operator, Pattern, Slot};
use crate::index::lower::attributes::split;
use crate::index::lower::depth;
use crate::index::ty::Written;
use crate::source::Span;

/// What one macro inside another counts toward the limit on nesting, since each is parsed anew.
const MACRO_DEPTH: usize = 32;

impl BodyLowering<'_, '_> {
    pub(super) fn macro_call(&mut self, call: &syn::Macro) -> Expr {
        let path = self.with_imports(&self.file.written(&call.path));
        let mut span = self.file.span(call.delimiter.span().join());
        span.start = path.span.start;
        if self.macros.contains(path.last())
            || depth::check(call.tokens.clone(), self.depth).is_err()
        {
            return Expr::Unreadable(span);
        }
        self.depth += MACRO_DEPTH;
        let expanded = self.expand(path, call.tokens.clone(), span);
        self.depth -= MACRO_DEPTH;
        expanded
    }

    fn expand(&mut self, path: Written, tokens: TokenStream, span: Span) -> Expr {
        match path.last() {
            "doc" | "rawdoc" => return self.document(tokens),
            "matches" => return self.matches(tokens).unwrap_or(Expr::Unreadable(span)),
            "stringify" => return Expr::Text(tokens.to_string().into()),
            "env" if tokens.to_string() == "\"CARGO_MANIFEST_DIR\"" => {
                return Expr::Text(self.file.krate.folder.to_string_lossy().into());
            }
            _ => {}
        }
        let (mut names, mut values): (Vec<_>, Vec<_>) = self.input(tokens).into_iter().unzip();
        let first =
            |values: &mut Vec<Expr>| if values.is_empty() { Expr::UNIT } else { values.remove(0) };
        let fail = |values| Expr::Return(Expr::Absent(Expr::Block(values).into()).into());
        match path.last() {
            "format" | "format_args" | "formatcp" | "formatdoc" => {
                self.format(&names, values, &span)
            }
            "write" | "writeln" if !values.is_empty() => {
                names.remove(0);
                let target = first(&mut values);
                let mut parts = vec![self.format(&names, values, &span)];
                parts.extend((path.last() == "writeln").then(|| Expr::Text("\n".into())));
                let arguments =
                    Arguments { values: vec![Expr::Concat(parts)], types: Vec::new(), span };
                Expr::Method(target.into(), "write_fmt".into(), arguments)
            }
            "concat" | "concatcp" | "concatdoc" | "indoc" => Expr::Concat(values),
            "include_str" => Expr::File(first(&mut values).into(), span),
            "vec" => Expr::List(values),
            "dbg" | "pin" => first(&mut values),
            "join" => tuple(values),
            "try_join" => Expr::Present(
                tuple(values.into_iter().map(|value| Expr::Try(value.into())).collect()).into(),
            ),
            "bail" => fail(values),
            "ensure" => Expr::If([first(&mut values), Expr::UNIT, fail(values)].into()),
            "assert" => Expr::If([first(&mut values), Expr::UNIT, Expr::Panic].into()),
            "assert_eq" | "assert_ne" => {
                Expr::If([Expr::Operation(Operator::Other, values), Expr::UNIT, Expr::Panic].into())
            }
            "panic" | "todo" | "unimplemented" | "unreachable" => Expr::Panic,
            _ => Expr::Macro(path, Arguments { values, types: Vec::new(), span }),
        }
    }

    /// The expressions in a macro's input, each with its name if it stands in `name = ..`.
    fn input(&mut self, tokens: TokenStream) -> Vec<(Option<String>, Expr)> {
        let mut found = Vec::new();
        expressions_in(tokens, &mut found);
        let lower = |expr: &syn::Expr| match expr {
            syn::Expr::Assign(pair) => {
                let name = if let syn::Expr::Path(name) = &*pair.left {
                    name.path.get_ident()
                } else {
                    None
                };
                (name.map(text), self.expr(&pair.right))
            }
            _ => (None, self.expr(expr)),
        };
        found.iter().map(lower).collect()
    }

    fn format(&mut self, names: &[Option<String>], values: Vec<Expr>, span: &Span) -> Expr {
        let Some(Expr::Text(template)) = values.first() else {
            return Expr::Operation(Operator::Other, values);
        };
        let template = template.clone();
        let (slots, mut block): (Vec<Slot>, Vec<Expr>) = (values.into_iter().skip(1))
            .map(|value| {
                let slot = self.new_slot();
                (slot, Expr::Let(Pattern::Bind(slot).into(), value.into()))
            })
            .unzip();

        let mut parts = Vec::new();
        let mut rest = &*template;
        let mut positional = 0..;
        while let Some(brace) = rest.find(['{', '}']) {
            let is_doubled = matches!(rest.get(brace..brace + 2), Some("{{" | "}}"));
            parts.push(Expr::Text(rest[..brace + usize::from(is_doubled)].into()));
            if is_doubled {
                rest = &rest[brace + 2..];
                continue;
            }
            let Some((inside, after)) = rest[brace + 1..].split_once('}') else {
                return Expr::Unreadable(span.clone());
            };
            rest = after;
            let (name, style) = inside.split_once(':').unwrap_or((inside, ""));
            let position = match name.trim() {
                "" => positional.next(),
                name => name
                    .parse()
                    .ok()
                    .or_else(|| names[1..].iter().position(|it| it.as_deref() == Some(name))),
            };
            let value = match position.and_then(|position| slots.get(position)) {
                Some(&slot) => Expr::Local(slot),
                None => self.name(Written {
                    global: false,
                    segments: vec![name.trim().into()],
                    span: span.clone(),
                }),
            };
            parts.push(if style.is_empty() {
                value
            } else {
                Expr::Operation(Operator::Other, vec![value])
            });
        }
        parts.push(Expr::Text(rest.into()));
        block.push(Expr::Concat(parts));
        Expr::Block(block)
    }

    fn matches(&mut self, tokens: TokenStream) -> Option<Expr> {
        let parser = |input: ParseStream<'_>| {
            let value: syn::Expr = input.parse()?;
            input.parse::<syn::Token![,]>()?;
            Ok((
                value,
                syn::Pat::parse_multi_with_leading_vert(input)?,
                input.parse::<TokenStream>()?,
            ))
        };
        let (value, pattern, guard) = parser.parse2(tokens).ok()?;
        let value = self.expr(&value);
        Some(self.scoped(|this| {
            let mut tests = vec![Expr::Let(this.pattern(&pattern).into(), value.into())];
            tests.extend(
                this.input(guard.into_iter().skip(1).collect()).into_iter().map(|(_, test)| test),
            );
            Expr::Operation(Operator::Other, tests)
        }))
    }

    /// BSON's `"key": value, ..`. A key that is computed gets the empty name.
    fn document(&mut self, tokens: TokenStream) -> Expr {
        let fields = split(tokens).into_iter().map(|field| {
            let key = field[..1].iter().cloned().collect();
            match syn::parse2::<syn::LitStr>(key) {
                Ok(key) => (key.value().into(), self.bson(field.get(2..).unwrap_or_default())),
                Err(_) => ("".into(), self.bson(&field)),
            }
        });
        Expr::Record { ty: None, fields: fields.collect(), rest: None }
    }

    fn bson(&mut self, tokens: &[TokenTree]) -> Expr {
        match tokens {
            [TokenTree::Group(it)] if it.delimiter() == Delimiter::Brace => {
                self.document(it.stream())
            }
            [TokenTree::Group(it)] if it.delimiter() == Delimiter::Bracket => {
                Expr::List(split(it.stream()).iter().map(|element| self.bson(element)).collect())
            }
            _ => {
                let input = self.input(tokens.iter().cloned().collect());
                Expr::Block(input.into_iter().map(|(_, value)| value).collect())
            }
        }
    }
}

/// Takes whatever parses as an expression, and passes over the tokens between.
fn expressions_in(tokens: TokenStream, found: &mut Vec<syn::Expr>) {
    let parser = |input: ParseStream<'_>| {
        while !input.is_empty() {
            let ahead = input.fork();
            if let Ok(expr) = ahead.parse() {
                input.advance_to(&ahead);
                found.push(expr);
            } else if let TokenTree::Group(group) = input.parse()? {
                expressions_in(group.stream(), found);
            }
        }
        Ok(())
    };
    // An error here is about tokens that were passed over.
    drop(parser.parse2(tokens));
}
