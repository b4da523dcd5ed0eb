//! Lowers patterns, and declares the names that they bind.

use syn::Pat as P;

use super::{BodyLowering, is_present, member, text};
use crate::index::body::{Pattern, Word};

impl BodyLowering<'_, '_> {
    pub(super) fn pattern(&mut self, pattern: &P) -> Pattern {
        match pattern {
            P::Wild(_) | P::Rest(_) => Pattern::IGNORE,
            P::Ident(it) if it.ident == "None" => Pattern::Absent(Pattern::IGNORE.into()),
            // A constant, or a variant that has been imported.
            P::Ident(it) if text(&it.ident).starts_with(char::is_uppercase) => Pattern::Test,
            P::Ident(it) => {
                let name = Pattern::Bind(self.declare_local(text(&it.ident)));
                match &it.subpat {
                    Some((_, inner)) => Pattern::All(vec![name, self.pattern(inner)]),
                    None => name,
                }
            }
            P::Paren(syn::PatParen { pat, .. }) | P::Reference(syn::PatReference { pat, .. }) => {
                self.pattern(pat)
            }
            P::Type(it) => Pattern::Typed(self.pattern(&it.pat).into(), self.ty(&it.ty)),
            P::Guard(it) => {
                Pattern::Guard(self.pattern(&it.pat).into(), self.expr(&it.guard).into())
            }
            P::Or(it) => Pattern::All(it.cases.iter().map(|case| self.pattern(case)).collect()),
            P::Slice(it) => Pattern::All(
                it.elems.iter().map(|it| Pattern::Present(self.pattern(it).into())).collect(),
            ),
            P::Tuple(it) => Pattern::Record { ty: None, fields: self.positions(&it.elems) },
            P::TupleStruct(it) => {
                match (is_present(&self.file.written(&it.path)), it.elems.first()) {
                    (Some(true), Some(inner)) => Pattern::Present(self.pattern(inner).into()),
                    (Some(false), Some(inner)) => Pattern::Absent(self.pattern(inner).into()),
                    _ => Pattern::Record {
                        ty: Some(self.path(it.qself.as_ref(), &it.path)),
                        fields: self.positions(&it.elems),
                    },
                }
            }
            P::Struct(it) => Pattern::Record {
                ty: Some(self.path(it.qself.as_ref(), &it.path)),
                fields: it
                    .fields
                    .iter()
                    .map(|field| (member(&field.member), self.pattern(&field.pat)))
                    .collect(),
            },
            _ => Pattern::Test,
        }
    }

    /// After a `..`, positions are unknown, and get a name that no field has.
    fn positions<'p>(&mut self, parts: impl IntoIterator<Item = &'p P>) -> Vec<(Word, Pattern)> {
        let mut is_known = true;
        let fields = parts.into_iter().enumerate().map(|(position, part)| {
            is_known &= !matches!(part, P::Rest(_));
            (if is_known { position.to_string().into() } else { "..".into() }, self.pattern(part))
        });
        fields.collect()
    }
}
