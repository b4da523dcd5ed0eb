//! Reads a struct or an enum as serde's derives do.

use super::library::is_known;
use super::reader::{Reader, opaque};
use super::settings::{Settings, field_name, variant_name};
use super::{DEFAULT, Direction, Enum, Field, Json, NodeId, Object, Opaque, Tagging, Variant};
use crate::cfg::Cfg;
use crate::index::syntax::{self, Attributes, ItemKind, Style, TypeDef, TypeKind};
use crate::index::ty::{Cause, OPTION, Ty, Written};
use crate::index::{Context, Definition, Fork, Namespace, parse_type};
use crate::source::Name;

/// Longer than any real type, and short enough that no nesting in it can harm the parser.
const TEXT_LIMIT: usize = 1000;

/// One definition, in one direction and in the builds in which `assumed` holds.
pub(super) struct Derive<'d, 'r, 'a> {
    pub(super) reader: &'d mut Reader<'r, 'a>,
    pub(super) definition: Definition<'r, 'a>,
    pub(super) ty: &'d Ty,
    pub(super) direction: Direction,
    pub(super) assumed: &'d Cfg,
}

/// A field that is compiled.
struct Declared<'a> {
    syntax: &'a syntax::Field,
    settings: Settings<'a>,
    ty: Ty,
}

impl<'a> Derive<'_, '_, 'a> {
    pub(super) fn json(mut self) -> Result<Json, Fork> {
        let settings = self.settings(&self.definition.entry.item.attributes)?;
        if let Some(key) = settings.unknown_key() {
            return Ok(opaque(self.ty, &format!("it has `#[serde({key})]`")));
        }
        let conversions: &[&str] = if self.is_read() { &["from", "try_from"] } else { &["into"] };
        let json = match (
            conversions.iter().find_map(|key| settings.value(key)),
            &self.definition.def.kind,
        ) {
            (Some(target), _) => {
                let target = match self.parse(target) {
                    Some(written) => self.resolve(&written)?,
                    None => Ty::unknown(&target.span, Cause::NotFound(target.text.clone())),
                };
                Json::Same(self.reader.node(&target, self.direction))
            }
            (None, TypeKind::Struct(..)) => self.structure(&settings)?,
            (None, TypeKind::Enum(_)) => self.enumeration(&settings)?,
            _ => opaque(self.ty, "it is neither a struct nor an enum"),
        };
        Ok(if settings.has("try_from") {
            Json::Validated(self.reader.part(json, self.direction))
        } else {
            json
        })
    }

    fn structure(&mut self, settings: &Settings<'a>) -> Result<Json, Fork> {
        let definition = self.definition.def;
        let (style, fields) = self.fields(definition)?;
        let is_value = |it: &&Declared<'_>| {
            !it.settings.is_skipped() && it.ty.head().is_none_or(|it| it.name() != "PhantomData")
        };
        if let Some(only) = fields.iter().find(is_value).filter(|_| settings.has("transparent")) {
            return Ok(Json::Same(self.node(only)));
        }
        Ok(match (style, &fields[..]) {
            (Style::Unit, _) => Json::Null,
            (Style::Tuple, [only]) => Json::Newtype(self.node(only)),
            (Style::Tuple, _) => self.tuple(&fields, settings.has("default")),
            (Style::Named, _) => {
                let mut object = self.object(&fields, settings.text("rename_all"), settings);
                if let Some(tag) = settings.text("tag").filter(|_| !self.is_read()) {
                    let name = settings.text("rename").unwrap_or(&definition.name.text);
                    let variants = vec![Variant::plain(name, None)];
                    let name = Json::Enum(Enum { tagging: Tagging::External, variants });
                    object
                        .fields
                        .insert(0, Field::plain(tag, self.reader.part(name, self.direction)));
                }
                Json::Object(object)
            }
        })
    }

    fn enumeration(&mut self, settings: &Settings<'a>) -> Result<Json, Fork> {
        let mut tagged = Vec::new();
        let mut untagged = Vec::new();
        for entry in self.reader.resolver.members_of(self.definition) {
            let ItemKind::Type(variant) = &entry.item.kind else { continue };
            let own = self.settings(&entry.item.attributes)?;
            if !Fork::decide(self.assumed, &entry.cfg)? || own.is_skipped() {
                continue;
            }
            let rust_name = variant.name.text.clone();
            let by_rule = || variant_name(&rust_name, settings.text("rename_all"));
            let mut variant = Variant {
                name: own.text("rename").map_or_else(by_rule, str::to_owned),
                aliases: own.aliases(),
                content: self.content(variant, &own, settings)?,
                is_other: own.has("other") && self.is_read(),
                is_default: entry.item.attributes.named("default").next().is_some(),
                span: Some(variant.name.span.clone()),
                rust_name,
            };
            if settings.has("untagged") || own.has("untagged") {
                variant.content.get_or_insert_with(|| self.reader.part(Json::Null, self.direction));
                untagged.push(variant);
            } else {
                tagged.push(variant);
            }
        }
        let tagging = match (settings.text("tag"), settings.text("content")) {
            (Some(tag), Some(content)) => {
                Tagging::Adjacent { tag: tag.into(), content: content.into() }
            }
            (Some(tag), None) => Tagging::Internal { tag: tag.into() },
            (None, _) => Tagging::External,
        };
        if untagged.is_empty() {
            return Ok(Json::Enum(Enum { tagging, variants: tagged }));
        }
        // The variants that have tags are tried first, as if they were an enum of their own.
        if !tagged.is_empty() {
            let content =
                self.reader.part(Json::Enum(Enum { tagging, variants: tagged }), self.direction);
            untagged.insert(0, Variant::plain("", Some(content)));
        }
        Ok(Json::Untagged(untagged))
    }

    fn content(
        &mut self,
        variant: &'a TypeDef,
        own: &Settings<'a>,
        outer: &Settings<'a>,
    ) -> Result<Option<NodeId>, Fork> {
        let (style, fields) = self.fields(variant)?;
        let types: Vec<_> = fields.iter().map(|field| field.ty.clone()).collect();
        let json = match (self.custom(own, &Ty::Tuple(types)), style, &fields[..]) {
            (Some(custom), ..) => custom,
            (_, Style::Unit, _) => return Ok(None),
            (_, Style::Tuple, [only]) if only.settings.is_skipped() => return Ok(None),
            (_, Style::Tuple, [only]) => return Ok(Some(self.node(only))),
            (_, Style::Tuple, _) => self.tuple(&fields, false),
            (_, Style::Named, _) => {
                let rule = own.text("rename_all").or(outer.text("rename_all_fields"));
                Json::Object(self.object(&fields, rule, outer))
            }
        };
        Ok(Some(self.reader.part(json, self.direction)))
    }

    fn tuple(&mut self, fields: &[Declared<'a>], has_default: bool) -> Json {
        let fields: Vec<_> = fields.iter().filter(|field| !field.settings.is_skipped()).collect();
        if fields.iter().any(|field| field.settings.has("skip_serializing_if")) {
            return opaque(self.ty, "a tuple of it has `skip_serializing_if`");
        }
        let is_required = |field: &&Declared<'_>| {
            !self.is_read() || !(has_default || field.settings.has("default"))
        };
        let required = fields.iter().rposition(is_required).map_or(0, |last| last + 1);
        Json::Tuple { items: fields.into_iter().map(|field| self.node(field)).collect(), required }
    }

    fn object(
        &mut self,
        fields: &[Declared<'a>],
        rule: Option<&str>,
        outer: &Settings<'a>,
    ) -> Object {
        let denies_unknown = self.is_read() && outer.has("deny_unknown_fields");
        let mut object = Object { denies_unknown, ..Object::default() };
        for declared in fields {
            let settings = &declared.settings;
            if settings.is_skipped() {
                if !settings.has("skip") && !settings.has("skip_serializing") {
                    let node = self.reader.part(Json::Any, self.direction);
                    object.unread.push(self.field(declared, node, rule, outer));
                }
            } else if settings.has("flatten") {
                object.flattened.push(self.node(declared));
            } else {
                let node = self.node(declared);
                object.fields.push(self.field(declared, node, rule, outer));
            }
        }
        object
    }

    fn field(
        &self,
        declared: &Declared<'a>,
        node: NodeId,
        rule: Option<&str>,
        outer: &Settings<'a>,
    ) -> Field {
        let Declared { syntax, settings, ty } = declared;
        let attributes = &self.definition.entry.item.attributes;
        let mut derives = attributes.named("derive").flat_map(|derive| &derive.paths);
        let default = if settings.has("default") {
            let function = settings.text("default").unwrap_or(DEFAULT).rsplit("::").next();
            let is_std = ty.path().is_some_and(|path| path.segments[0] == "std");
            if is_std && function == Some("new") { Some(DEFAULT) } else { function }
        } else if outer.has("default") {
            let is_derived = derives.any(|derive| derive.last() == "Default");
            outer.text("default").or(Some(if is_derived { DEFAULT } else { "Self::default" }))
        } else if ty.is(OPTION) && settings.has("as") {
            // `serde_as` adds it.
            Some(DEFAULT)
        } else {
            None
        };
        let skips_none =
            ty.is(OPTION) && attributes.named("skip_serializing_none").next().is_some();
        let is_left_out_at_times = skips_none || settings.has("skip_serializing_if");
        Field {
            name: (settings.text("rename"))
                .map_or_else(|| field_name(&syntax.name.text, rule), str::to_owned),
            aliases: settings.aliases(),
            node,
            may_be_absent: match self.direction {
                Direction::Written => is_left_out_at_times,
                Direction::Read => default.is_some(),
            },
            is_left_out_at_times,
            default: default.map(str::to_owned),
            rust_name: syntax.name.text.clone(),
            rust_type: format!("{:#}", ty.inside(OPTION).unwrap_or(ty)),
            span: Some(syntax.name.span.clone()),
        }
    }

    fn node(&mut self, Declared { settings, ty, .. }: &Declared<'a>) -> NodeId {
        match self.custom(settings, ty) {
            Some(json) => self.reader.part(json, self.direction),
            None => self.reader.node(ty, self.direction),
        }
    }

    /// The JSON of a field or a variant, if it is not that of its type.
    fn custom(&self, settings: &Settings<'a>, ty: &Ty) -> Option<Json> {
        if let Some(key) = settings.unknown_key() {
            return Some(opaque(ty, &format!("it has `#[serde({key})]`")));
        }
        let (key, value) = settings.custom()?;
        let namespace = if key.ends_with("_with") { Namespace::Value } else { Namespace::Type };
        let defining_path = match self.parse(value) {
            Some(Ty::Named(written, arguments)) if arguments.is_empty() => self
                .reader
                .resolver
                .meanings(self.definition.entry.module, &written, namespace)
                .pop(),
            _ => None,
        };
        let path = defining_path.map_or_else(|| value.text.clone(), |path| path.to_string());
        let module = path.trim_end_matches("::serialize").trim_end_matches("::deserialize");
        let why = format!("it has `{key} = \"{value}\"`");
        Some(Json::Opaque(Opaque { path: format!("{ty:#} with {module}"), why }))
    }

    fn fields(&self, owner: &'a TypeDef) -> Result<(Style, Vec<Declared<'a>>), Fork> {
        let TypeKind::Struct(style, fields) = &owner.kind else {
            return Ok((Style::Unit, Vec::new()));
        };
        let mut declared = Vec::new();
        for syntax in fields {
            if Fork::decide(self.assumed, &syntax.attributes.cfg)? {
                let settings = self.settings(&syntax.attributes)?;
                declared.push(Declared { syntax, settings, ty: self.resolve(&syntax.ty)? });
            }
        }
        Ok((*style, declared))
    }

    fn settings(&self, attributes: &'a Attributes) -> Result<Settings<'a>, Fork> {
        Settings::of(attributes, self.direction, self.assumed)
    }

    fn parse(&self, text: &Name) -> Option<Ty<Written>> {
        let krate = self.reader.resolver.index.crate_of(self.definition.entry.module);
        (text.text.len() <= TEXT_LIMIT).then(|| parse_type(text, krate)).flatten()
    }

    fn resolve(&self, written: &Ty<Written>) -> Result<Ty, Fork> {
        let generics = self.definition.generics_of(self.ty);
        let context = Context::new(self.definition.entry.module, self.assumed).knowing(is_known);
        self.reader
            .resolver
            .resolve(written, context.with_self(Some(self.ty)).with_generics(&generics))
    }

    fn is_read(&self) -> bool {
        self.direction == Direction::Read
    }
}
