//! The JSON of the language's types, of std's, and of the usual libraries'.

use super::reader::{Reader, opaque};
use super::{Direction, Enum, Field, Format, Integer, Json, Object, Tagging, Variant};
use crate::index::ty::{Path, Ty};

/// The longest array that serde has an impl for.
const ARRAY_LIMIT: usize = 32;
/// The crates that export the types of others, such as `sqlx::types::Uuid`.
const EXPORTERS: [&str; 2] = ["sea_orm", "sqlx"];

/// A crate, a type of it, the type's `format` in JSON Schema, and the type that has all its strings.
const STRINGS: &[(&str, &str, &str, &str)] = &[
    ("bigdecimal", "BigDecimal", "decimal", ""),
    ("chrono", "NaiveDate", "date", ""),
    ("chrono", "NaiveDateTime", "", ""),
    ("chrono", "NaiveTime", "", ""),
    ("chrono", "Weekday", "", ""),
    ("rust_decimal", "Decimal", "decimal", "BigDecimal"),
    ("std", "IpAddr", "", ""),
    ("std", "Ipv4Addr", "ipv4", "IpAddr"),
    ("std", "Ipv6Addr", "ipv6", "IpAddr"),
    ("std", "SocketAddr", "", ""),
    ("time", "Date", "date", ""),
    ("time", "Duration", "", ""),
    ("time", "OffsetDateTime", "", ""),
    ("time", "PrimitiveDateTime", "", ""),
    ("time", "Time", "", ""),
    ("time", "UtcDateTime", "", ""),
    ("time", "UtcOffset", "", ""),
    ("url", "Url", "", ""),
    ("uuid", "Uuid", "uuid", ""),
];

const DATE_TIME: Format = Format { name: "DateTime", standard: "date-time", wider: "" };
const UTC_DATE_TIME: Format = Format { name: "DateTime<Utc>", wider: DATE_TIME.name, ..DATE_TIME };

impl Reader<'_, '_> {
    pub(super) fn unscanned(&mut self, ty: &Ty, direction: Direction) -> Json {
        let known = match ty {
            _ if ty.is_unit() => Some(Json::Null),
            Ty::Ref(inner) | Ty::Mut(inner) => Some(Json::Same(self.node(inner, direction))),
            Ty::Slice(item) => Some(Json::List { item: self.node(item, direction), is_set: false }),
            Ty::Tuple(parts) => {
                let items = parts.iter().map(|part| self.node(part, direction)).collect();
                Some(Json::Tuple { items, required: parts.len() })
            }
            Ty::Array(both) => {
                let length =
                    both[1].to_string().parse().ok().filter(|length| *length <= ARRAY_LIMIT);
                let item = self.node(&both[0], direction);
                length.map(|length| Json::Tuple { items: vec![item; length], required: length })
            }
            Ty::Named(path, _) if path.krate.is_some() => return opaque(ty, "a macro makes it"),
            Ty::Named(path, arguments) => {
                let arguments: Vec<_> =
                    arguments.iter().filter(|it| **it != Ty::Lifetime).collect();
                self.string(path, &arguments).or_else(|| self.other(path, &arguments, direction))
            }
            _ => return opaque(ty, "the generator cannot tell which type it is"),
        };
        known.unwrap_or_else(|| opaque(ty, "its type is not scanned"))
    }

    fn string(&self, path: &Path, arguments: &[&Ty]) -> Option<Json> {
        let is_from = |krate: &str| {
            let root = path.segments[0].as_str();
            // SeaORM has chrono's types under the names of time's.
            let is_named = krate != "time" || path.segments.iter().any(|it| it == krate);
            root == krate || (EXPORTERS.contains(&root) && is_named)
        };
        match (path.name(), arguments) {
            ("DateTime", [zone]) if is_from("chrono") => {
                let is_utc = zone.head().is_some_and(|zone| zone.name() == "Utc");
                return Some(Json::Text(if is_utc { UTC_DATE_TIME } else { DATE_TIME }));
            }
            ("DateTimeUtc", []) if is_from("sea_orm") => return Some(Json::Text(UTC_DATE_TIME)),
            ("DateTimeWithTimeZone", []) if is_from("sea_orm") => {
                return Some(Json::Text(DATE_TIME));
            }
            _ => {}
        }
        let &(krate, name, standard, wider) =
            STRINGS.iter().find(|(krate, name, ..)| *name == path.name() && is_from(krate))?;
        let is_text = match krate {
            "time" => self.has_feature(krate, "serde-human-readable"),
            "rust_decimal" => !self.has_feature(krate, "serde-float"),
            _ => true,
        };
        let format = Format { name, standard, wider };
        Some(if is_text { Json::Text(format) } else { Json::Library(format) })
    }

    fn other(&mut self, path: &Path, arguments: &[&Ty], direction: Direction) -> Option<Json> {
        let root = if path.segments.len() == 1 { "std" } else { path.segments[0].as_str() };
        let mut node = |ty: &Ty| self.node(ty, direction);
        Some(match (root, path.name(), arguments) {
            ("std", "bool", []) => Json::Bool,
            ("std", "f32", []) => Json::Float(32),
            ("std", "f64", []) => Json::Float(64),
            ("std", "char", []) => Json::Text(Format::CHAR),
            ("std", "str" | "String" | "Path" | "PathBuf", []) => Json::Text(Format::ANY),
            ("std", "PhantomData", _) => Json::Null,
            ("std", "Option", [inner]) => Json::Optional(node(inner)),
            ("std", "Arc" | "Box" | "Cell" | "Cow" | "Mutex" | "Rc" | "RefCell", [inner])
            | ("std", "Reverse" | "RwLock" | "Saturating" | "Wrapping", [inner])
            | ("sqlx", "Json", [inner]) => Json::Same(node(inner)),
            ("std", "BinaryHeap" | "LinkedList" | "Vec" | "VecDeque", [item]) => {
                Json::List { item: node(item), is_set: false }
            }
            ("std" | "hashbrown" | "indexmap", "BTreeSet" | "HashSet" | "IndexSet", [item, ..]) => {
                Json::List { item: node(item), is_set: true }
            }
            (
                "std" | "hashbrown" | "indexmap",
                "BTreeMap" | "HashMap" | "IndexMap",
                [key, value, ..],
            )
            | ("serde_json", "Map", [key, value]) => {
                Json::Map { key: node(key), value: node(value) }
            }
            ("serde_json", "Value" | "RawValue", []) | ("sqlx" | "sea_orm", "JsonValue", []) => {
                Json::Any
            }
            ("std", "NonZero", [inner]) => {
                Json::Integer(Integer { is_nonzero: true, ..integer(inner.path()?.name())? })
            }
            ("std", "Duration", []) => self.seconds("secs", "nanos", direction),
            ("std", "SystemTime", []) => {
                self.seconds("secs_since_epoch", "nanos_since_epoch", direction)
            }
            ("std", "Range" | "RangeInclusive", &[bound]) => {
                self.record([("start", bound), ("end", bound)], direction)
            }
            ("std", "Result", [ok, error]) => {
                let variants = [("Ok", node(ok)), ("Err", node(error))]
                    .map(|(name, content)| Variant::plain(name, Some(content)));
                Json::Enum(Enum { tagging: Tagging::External, variants: variants.into() })
            }
            ("std", name, []) => Json::Integer(match name.strip_prefix("NonZero") {
                Some(inner) => Integer { is_nonzero: true, ..integer(&inner.to_lowercase())? },
                None => integer(name)?,
            }),
            _ => return None,
        })
    }

    fn seconds(&mut self, seconds: &str, nanoseconds: &str, direction: Direction) -> Json {
        let [long, short] = ["u64", "u32"].map(|name| Ty::Named(Path::unscanned(name), Vec::new()));
        self.record([(seconds, &long), (nanoseconds, &short)], direction)
    }

    fn record(&mut self, fields: [(&str, &Ty); 2], direction: Direction) -> Json {
        let fields = fields.map(|(name, ty)| Field::plain(name, self.node(ty, direction))).into();
        Json::Object(Object {
            fields,
            denies_unknown: direction == Direction::Read,
            ..Object::default()
        })
    }

    /// Whether the manifest of some scanned crate asks for it.
    fn has_feature(&self, package: &str, feature: &str) -> bool {
        let crates = self.resolver.index.workspace.crates.iter();
        let entries =
            crates.flat_map(|krate| &krate.dependencies).filter(|it| it.package == package);
        entries.flat_map(|entry| &entry.features).any(|it| it == feature)
    }
}

/// Whether the library of this path has a type of that name, as after `use chrono::prelude::*`.
pub(super) fn is_known(path: &Path) -> bool {
    let (root, name) = (path.segments[0].as_str(), path.name());
    STRINGS.iter().any(|known| (known.0, known.1) == (root, name))
        || (root == "chrono" && matches!(name, "DateTime" | "FixedOffset" | "Local" | "Utc"))
        || (root == "std" && (name.ends_with("Map") || name.ends_with("Set") || name == "VecDeque"))
}

fn integer(name: &str) -> Option<Integer> {
    let (sign, size) = name.split_at_checked(1)?;
    let bits = if size == "size" { 64 } else { size.parse().ok()? };
    let is_integer = matches!(sign, "i" | "u") && matches!(bits, 8 | 16 | 32 | 64 | 128);
    is_integer.then_some(Integer { is_signed: sign == "i", bits, is_nonzero: false })
}
