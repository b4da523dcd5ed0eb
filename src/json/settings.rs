//! What serde's attributes say about one type, variant or field, in one direction and one build.

use super::Direction;
use crate::cfg::Cfg;
use crate::index::Fork;
use crate::index::syntax::{Attributes, SerdeSetting};
use crate::source::Name;

/// The keys that the model follows, or that leave the JSON alone. The last three are serde_with's.
const KNOWN: &str = "alias borrow bound content crate default deny_unknown_fields deserialize_with \
    expecting flatten from into other rename rename_all rename_all_fields serialize_with skip \
    skip_deserializing skip_serializing skip_serializing_if tag transparent try_from untagged with \
    as deserialize_as serialize_as";

pub(super) struct Settings<'a> {
    all: Vec<&'a SerdeSetting>,
    direction: Direction,
}

impl<'a> Settings<'a> {
    pub(super) fn of(
        attributes: &'a Attributes,
        direction: Direction,
        assumed: &Cfg,
    ) -> Result<Self, Fork> {
        let mut all = Vec::new();
        for setting in &attributes.serde {
            if Fork::decide(assumed, &setting.cfg)? {
                all.push(setting);
            }
        }
        Ok(Self { all, direction })
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.all.iter().any(|setting| setting.key == key)
    }

    pub(super) fn value(&self, key: &str) -> Option<&'a Name> {
        self.values(key).next()
    }

    pub(super) fn text(&self, key: &str) -> Option<&'a str> {
        self.value(key).map(|value| value.text.as_str())
    }

    pub(super) fn aliases(&self) -> Vec<String> {
        match self.direction {
            Direction::Written => Vec::new(),
            Direction::Read => self.values("alias").map(|alias| alias.text.clone()).collect(),
        }
    }

    pub(super) fn is_skipped(&self) -> bool {
        self.has("skip") || self.has(self.either("skip_serializing", "skip_deserializing"))
    }

    /// The setting that hands the JSON to the user's own code, and what it names.
    pub(super) fn custom(&self) -> Option<(&'static str, &'a Name)> {
        let function = self.either("serialize_with", "deserialize_with");
        let keys = ["with", function, "as", self.either("serialize_as", "deserialize_as")];
        keys.into_iter().find_map(|key| Some((key, self.value(key)?)))
    }

    pub(super) fn unknown_key(&self) -> Option<&'a str> {
        let mut keys = self.all.iter().map(|setting| setting.key.as_str());
        keys.find(|key| !KNOWN.split(' ').any(|known| known == *key))
    }

    fn values(&self, key: &str) -> impl Iterator<Item = &'a Name> {
        let own = self.all.iter().filter(move |setting| setting.key == key);
        own.filter_map(|setting| self.either(&setting.serialize, &setting.deserialize).as_ref())
    }

    fn either<T>(&self, written: T, read: T) -> T {
        if self.direction == Direction::Written { written } else { read }
    }
}

/// A field's name under a `rename_all`. serde takes every `_` as the end of a word.
pub(super) fn field_name(name: &str, rule: Option<&str>) -> String {
    let capitalized =
        || name.split('_').map(|it| with_first(it, char::to_ascii_uppercase)).collect();
    match rule.unwrap_or_default() {
        "PascalCase" => capitalized(),
        "camelCase" => with_first(&capitalized(), char::to_ascii_lowercase),
        "UPPERCASE" | "SCREAMING_SNAKE_CASE" => name.to_ascii_uppercase(),
        "kebab-case" => name.replace('_', "-"),
        "SCREAMING-KEBAB-CASE" => name.replace('_', "-").to_ascii_uppercase(),
        _ => name.to_owned(),
    }
}

/// A variant's name under a `rename_all`. serde takes every capital as the start of a word.
pub(super) fn variant_name(name: &str, rule: Option<&str>) -> String {
    match rule.unwrap_or("PascalCase") {
        "PascalCase" => name.to_owned(),
        "camelCase" => with_first(name, char::to_ascii_lowercase),
        "lowercase" => name.to_ascii_lowercase(),
        "UPPERCASE" => name.to_ascii_uppercase(),
        _ => {
            let letters = name.char_indices().flat_map(|(at, letter)| {
                let joint = (at > 0 && letter.is_uppercase()).then_some('_');
                joint.into_iter().chain([letter.to_ascii_lowercase()])
            });
            field_name(&letters.collect::<String>(), rule)
        }
    }
}

fn with_first(word: &str, change: fn(&char) -> char) -> String {
    let mut letters = word.chars();
    letters.next().as_ref().map(change).into_iter().chain(letters).collect()
}
