//! Random types with serde's attributes, and their source.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

pub(super) const LEAVES: [&str; 14] = [
    "bool", "u8", "u16", "u32", "u64", "u128", "i8", "i32", "i64", "f32", "f64", "char", "String",
    "()",
];
pub(super) const WRAPPERS: [&str; 14] = [
    "Option<_>",
    "Option<_>",
    "Vec<_>",
    "VecDeque<_>",
    "Box<_>",
    "BTreeMap<String, _>",
    "BTreeMap<u8, _>",
    "[_; 2]",
    "[_; 3]",
    "(_, u8)",
    "Newtype<_>",
    "Transparent<_>",
    "Converted<_>",
    "Record<_>",
];
const CASES: [&str; 8] = [
    "lowercase",
    "UPPERCASE",
    "PascalCase",
    "camelCase",
    "snake_case",
    "SCREAMING_SNAKE_CASE",
    "kebab-case",
    "SCREAMING-KEBAB-CASE",
];

/// serde's attributes, each with its value if it has one.
pub(super) type Attributes = BTreeMap<&'static str, Option<String>>;

/// A field or a variant keeps its `id` through every change.
#[derive(Clone)]
pub(super) struct Field {
    pub(super) id: u32,
    pub(super) name: String,
    /// Those around `core`, the innermost first.
    pub(super) wrappers: Vec<&'static str>,
    pub(super) core: String,
    pub(super) attributes: Attributes,
}

/// A variant, or all of a struct.
#[derive(Clone)]
pub(super) struct Form {
    pub(super) id: u32,
    pub(super) name: String,
    /// With no fields, a tuple is a unit.
    pub(super) is_tuple: bool,
    pub(super) fields: Vec<Field>,
    pub(super) attributes: Attributes,
}

#[derive(Clone)]
pub(super) struct Definition {
    pub(super) is_enum: bool,
    pub(super) forms: Vec<Form>,
    pub(super) attributes: Attributes,
}

/// The types `T0`, `T1` and so on. The first is the message, and each holds only itself and later ones.
#[derive(Clone)]
pub(super) struct Version(pub(super) Vec<Definition>);

pub(super) fn toggle(attributes: &mut Attributes, key: &'static str, value: Option<&str>) {
    if attributes.remove(key).is_none() {
        attributes.insert(key, value.map(String::from));
    }
}

pub(super) fn pick<T: Copy>(rng: &mut Rng, values: &[T]) -> T {
    values[rng.usize(..values.len())]
}

impl Field {
    pub(super) fn random(rng: &mut Rng) -> Self {
        let id = rng.u32(..);
        let (name, core) = (format!("a_field{id}"), pick(rng, &LEAVES).into());
        let wrappers = (0..pick(rng, &[0, 0, 1, 1, 2])).map(|_| pick(rng, &WRAPPERS)).collect();
        let mut field = Self { id, name, wrappers, core, attributes: Attributes::new() };
        if rng.u8(..3) == 0 {
            field.toggle_attribute(rng);
        }
        field
    }

    pub(super) fn toggle_attribute(&mut self, rng: &mut Rng) {
        let other = format!("other{}", self.id);
        let empty = match self.wrappers.last() {
            Some(&"Option<_>") => ("skip_serializing_if", Some("Option::is_none")),
            Some(&"Vec<_>") => ("skip_serializing_if", Some("Vec::is_empty")),
            _ => ("default", None),
        };
        let flags =
            ["default", "skip", "skip_serializing", "skip_deserializing"].map(|it| (it, None));
        let choices =
            [&flags[..], &[empty, empty, ("rename", Some(&other)), ("alias", Some(&other))]];
        let (key, value) = pick(rng, &choices.concat());
        toggle(&mut self.attributes, key, value);
        // Without a default, the type could not read its own JSON.
        if key == "skip_serializing" {
            self.attributes.insert("default", None);
        }
    }

    fn ty(&self) -> String {
        self.wrappers.iter().fold(self.core.clone(), |inner, outer| outer.replace('_', &inner))
    }

    fn is_valid(&self, is_in_tuple: bool) -> bool {
        let skips_if = self.attributes.get("skip_serializing_if").and_then(Option::as_deref);
        let skips_its_type = skips_if.is_none_or(|it| {
            self.ty().starts_with(&(it.split(':').next().unwrap().to_owned() + "<"))
        });
        let is_ordered = !self.wrappers.contains(&"BTreeSet<_>")
            || (self.wrappers[0] == "BTreeSet<_>"
                && !self.wrappers[1..].contains(&"BTreeSet<_>")
                && self.core.starts_with(['u', 'i', 'S']));
        let has_few = self.attributes.is_empty()
            || !(is_in_tuple
                || self.attributes.contains_key("flatten") && self.attributes.len() > 1);
        let skips = self.attributes.keys().filter(|key| key.starts_with("skip")).count();
        skips_its_type && is_ordered && has_few && skips < 2
    }
}

impl Form {
    pub(super) fn random(rng: &mut Rng, is_variant: bool) -> Self {
        let id = rng.u32(..);
        let is_tuple = rng.u8(..if is_variant { 2 } else { 8 }) == 0;
        let count = if is_tuple { pick(rng, &[0, 0, 1, 1, 2]) } else { rng.usize(1..4) };
        let mut fields: Vec<_> = (0..count).map(|_| Field::random(rng)).collect();
        if is_tuple {
            fields.iter_mut().for_each(|field| field.attributes.clear());
        }
        Self { id, name: format!("AVariant{id}"), is_tuple, fields, attributes: Attributes::new() }
    }

    fn declaration(&self) -> String {
        let fields = self.fields.iter().map(|field| {
            let name = if self.is_tuple { String::new() } else { format!("{}:", field.name) };
            format!("{}{name} {}, ", printed(&field.attributes), field.ty())
        });
        match fields.collect::<String>() {
            fields if !self.is_tuple => format!(" {{ {fields} }}"),
            fields if fields.is_empty() => fields,
            fields => format!("({fields})"),
        }
    }

    /// A struct expression or a pattern, with `value` for each field.
    fn literal(&self, path: &str, value: impl Fn(&Field) -> String) -> String {
        let fields = self.fields.iter().enumerate().map(|(at, field)| {
            format!(
                "{}: {}, ",
                if self.is_tuple { at.to_string() } else { field.name.clone() },
                value(field)
            )
        });
        format!("{path} {{ {} }}", fields.collect::<String>())
    }
}

impl Definition {
    fn random(rng: &mut Rng) -> Self {
        let is_enum = rng.bool();
        let count = if is_enum { rng.usize(1..4) } else { 1 };
        let forms = (0..count).map(|_| Form::random(rng, is_enum)).collect();
        let mut definition = Self { is_enum, forms, attributes: Attributes::new() };
        if is_enum {
            definition.retag(rng);
        }
        if rng.u8(..3) == 0 {
            definition.toggle_attribute(rng);
        }
        definition
    }

    pub(super) fn retag(&mut self, rng: &mut Rng) {
        self.attributes.retain(|key, _| !["tag", "content", "untagged"].contains(key));
        let keys: [&[_]; 4] = [&[], &["tag"], &["tag", "content"], &["untagged"]];
        for key in pick(rng, &keys) {
            toggle(&mut self.attributes, key, (*key != "untagged").then_some(key));
        }
    }

    pub(super) fn toggle_attribute(&mut self, rng: &mut Rng) {
        let case = Some(pick(rng, &CASES));
        let own = if self.is_enum { ("rename_all_fields", case) } else { ("default", None) };
        let (key, value) = pick(rng, &[own, ("rename_all", case), ("deny_unknown_fields", None)]);
        toggle(&mut self.attributes, key, value);
    }

    /// Whether serde's derives take it.
    fn is_valid(&self) -> bool {
        let has = |key| self.attributes.contains_key(key);
        let forms_are_valid = self.forms.iter().enumerate().all(|(at, form)| {
            let is_last = at + 1 == self.forms.len();
            let is_unit = form.is_tuple && form.fields.is_empty();
            let own = |key| form.attributes.contains_key(key);
            form.fields.iter().all(|field| field.is_valid(form.is_tuple))
                && !(has("tag") && !has("content") && form.is_tuple && form.fields.len() > 1)
                && !(has("default") && form.is_tuple)
                && (!own("other") || is_last && is_unit && !has("untagged") && !own("untagged"))
                && (!own("untagged") || is_last)
        });
        forms_are_valid && !self.forms.is_empty()
    }

    fn declaration(&self, name: &str) -> String {
        let attributes = printed(&self.attributes);
        if !self.is_enum {
            let end = if self.forms[0].is_tuple { ";" } else { "" };
            let fields = self.forms[0].declaration();
            return format!(
                "#[derive(Clone, Default, Serialize, Deserialize)] {attributes}pub struct {name}{fields}{end}\n"
            );
        }
        let variants = self.forms.iter().map(|form| {
            format!("{}{}{}, ", printed(&form.attributes), form.name, form.declaration())
        });
        let variants: String = variants.collect();
        format!(
            "#[derive(Clone, Serialize, Deserialize)] {attributes}pub enum {name} {{ {variants} }}\n"
        )
    }

    /// Its impls of `Probe` and `Default`. Only the fields in `compared` have facts.
    fn impls(&self, name: &str, compared: &BTreeSet<u32>) -> String {
        let (mut makes, mut facts) = (String::new(), String::new());
        for (at, form) in self.forms.iter().enumerate() {
            let path = if self.is_enum { format!("Self::{}", form.name) } else { "Self".into() };
            makes +=
                &format!("{at} => {},", form.literal(&path, |_| "Probe::make(rng, depth)".into()));
            facts += &format!("{} => {{", form.literal(&path, |field| format!("f{}", field.id)));
            if self.is_enum {
                facts +=
                    &format!("facts.insert(format!(\"{{path}}({})\"), String::new());", form.id);
            }
            for Field { id, attributes, .. } in &form.fields {
                if attributes.contains_key("flatten") {
                    facts += &format!("f{id}.facts(path, facts);");
                } else if compared.contains(id) {
                    facts += &format!("f{id}.facts(&format!(\"{{path}}.{id}\"), facts);");
                }
            }
            facts += "}";
        }
        let default = "fn default() -> Self { Probe::make(&mut Rng::with_seed(0), 0) }";
        format!(
            "impl Probe for {name} {{
                fn make(rng: &mut Rng, depth: u8) -> Self {{ match rng.usize(..{}) {{ {makes} _ => unreachable!() }} }}
                fn facts(&self, path: &str, facts: &mut Facts) {{ match self {{ {facts} }} }}
            }}\n{}",
            self.forms.len(),
            if self.is_enum { format!("impl Default for {name} {{ {default} }}\n") } else { String::new() }
        )
    }
}

impl Version {
    pub(super) fn random(rng: &mut Rng) -> Self {
        loop {
            let mut definitions: Vec<_> =
                (0..rng.usize(1..4)).map(|_| Definition::random(rng)).collect();
            let last = definitions.len() - 1;
            let mut is_linked = true;
            for (at, definition) in definitions.iter_mut().enumerate() {
                let fields: Vec<_> =
                    definition.forms.iter_mut().flat_map(|it| &mut it.fields).collect();
                match rng.choice(fields) {
                    Some(field) if at < last => {
                        field.core = format!("T{}", at + 1);
                        if rng.u8(..4) == 0 {
                            field.wrappers.retain(|it| *it == "Option<_>");
                            field.attributes = [("flatten", None)].into();
                        }
                    }
                    Some(field) if rng.u8(..8) == 0 => {
                        (field.core, field.wrappers) = (format!("Vec<T{at}>"), Vec::new());
                    }
                    _ => is_linked &= at == last,
                }
            }
            let version = Self(definitions);
            if is_linked && version.is_valid() {
                return version;
            }
        }
    }

    pub(super) fn is_valid(&self) -> bool {
        self.0.iter().all(Definition::is_valid)
    }

    /// The ids of the fields that have none of these attributes.
    pub(super) fn fields_without(&self, keys: &[&str]) -> BTreeSet<u32> {
        let fields = self.0.iter().flat_map(|it| &it.forms).flat_map(|it| &it.fields);
        fields
            .filter(|it| !keys.iter().any(|key| it.attributes.contains_key(key)))
            .map(|it| it.id)
            .collect()
    }

    pub(super) fn declarations(&self) -> String {
        self.0.iter().enumerate().map(|(at, it)| it.declaration(&format!("T{at}"))).collect()
    }

    pub(super) fn impls(&self, compared: &BTreeSet<u32>) -> String {
        self.0.iter().enumerate().map(|(at, it)| it.impls(&format!("T{at}"), compared)).collect()
    }
}

fn printed(attributes: &Attributes) -> String {
    let each = attributes.iter().map(|(key, value)| match value {
        Some(value) => format!("#[serde({key} = {value:?})] "),
        None => format!("#[serde({key})] "),
    });
    each.collect()
}
