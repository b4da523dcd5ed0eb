//! The ways in which JSON can fail to come back as it was written, and the words for each.

use crate::source::Span;

/// One problem, at one place in a stored value.
pub(super) struct Finding {
    /// The path into the JSON, such as `.lines[].sku`.
    pub(super) path: String,
    pub(super) writer_span: Span,
    pub(super) reader_span: Span,
    pub(super) problem: Problem,
}

/// Each `from` and `to` is a phrase, such as "an object".
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Problem {
    /// The reader requires a field that the writer lacks.
    Missing,
    /// The reader requires a field that the writer leaves out at times.
    SometimesMissing,
    /// A field that is left out at times gets another default.
    OtherDefault,
    /// The reader knows a field or a variant by another name, as it seems.
    Renamed {
        from: String,
        to: String,
        is_required: bool,
    },
    /// The value of the field or variant `was` goes to `is`, and both versions have both.
    Swapped {
        was: String,
        is: String,
    },
    /// Another part of the reader's object gets a key.
    Taken {
        by: &'static str,
    },
    /// The reader denies a field that it does not know.
    Denied,
    /// The reader denies keys that a type which is flattened into it reads.
    DeniedBesideFlatten,
    /// The writer has two fields that the reader takes for one.
    Twice,
    /// The reader still has the field, and skips it.
    Unread,
    Changed {
        from: String,
        to: String,
    },
    Narrowed {
        from: String,
        to: String,
    },
    /// Every value can be read, but not as it was.
    Lossy {
        from: String,
        to: String,
    },
    /// One side is opaque, and the other is not the same.
    Unknowable {
        from: String,
        to: String,
    },
    Retagged {
        from: String,
        to: String,
    },
    LostVariant {
        name: String,
    },
    /// A lost variant is read as the one that has `#[serde(other)]`.
    ReadAsOther {
        name: String,
        other: String,
    },
    /// An earlier variant of an untagged enum may take the values of this one.
    Shadowed {
        by: String,
    },
    /// serde cannot read the type where it has to buffer the JSON first.
    Buffered {
        what: &'static str,
    },
    NotChecked {
        why: String,
    },
}

impl Problem {
    pub(super) fn is_note(&self) -> bool {
        matches!(self, Self::NotChecked { .. })
    }

    /// Whether the reader does what it was written to do. That is no surprise in an earlier version.
    pub(super) fn is_by_design(&self) -> bool {
        matches!(self, Self::Unread | Self::Lossy { .. } | Self::ReadAsOther { .. })
    }

    /// Finishes a sentence that starts with the path. `writer` and `reader` name the versions.
    pub(super) fn message(&self, writer: &str, reader: &str) -> String {
        match self {
            Self::Missing => format!("is required by {reader}, and {writer} does not write it"),
            Self::SometimesMissing => {
                format!("is required by {reader}, and {writer} can leave it out")
            }
            Self::OtherDefault => {
                format!("can be left out by {writer}, and has another default in {reader}")
            }
            Self::Renamed { to, is_required: true, .. } => {
                format!("seems to be called `{to}` in {reader}, which cannot read it")
            }
            Self::Renamed { to, .. } => {
                format!("seems to be called `{to}` in {reader}, which would drop its value")
            }
            Self::Denied => format!("is written by {writer}, and {reader} denies unknown fields"),
            Self::DeniedBesideFlatten => {
                format!("is denied by {reader}, where a `flatten` leaves keys unknown")
            }
            Self::Swapped { was, is } => {
                format!("is `{was}` in {writer}, and {reader} would read it as `{is}`")
            }
            Self::Taken { by } => {
                format!("is written by {writer}, and in {reader} would be taken by {by}")
            }
            Self::Twice => format!(
                "is written by {writer} under two names, which {reader} refuses as a duplicate"
            ),
            Self::Unread => format!("is written by {writer}, and {reader} would drop its value"),
            Self::Changed { from, to } | Self::Retagged { from, to } => {
                format!("is {from} in {writer}, and {to} in {reader}")
            }
            Self::Narrowed { from, to } => {
                format!("is {from} in {writer}, and {reader} takes only {to}")
            }
            Self::Lossy { from, to } => {
                format!("is {from} in {writer}, and can lose something as {to} in {reader}")
            }
            Self::Unknowable { from, to } => {
                format!("is {from} in {writer} and {to} in {reader}, which cannot be compared")
            }
            Self::LostVariant { .. } => format!("is a variant in {writer}, and not in {reader}"),
            Self::ReadAsOther { other, .. } => {
                format!("is a variant in {writer}, and {reader} would read it as `{other}`")
            }
            Self::Shadowed { by } => {
                format!("is a variant in {writer} that {reader} may read as `{by}`")
            }
            Self::Buffered { what } => format!("has {what}, which {reader} cannot read there"),
            Self::NotChecked { why } => format!("is not checked, because {why}"),
        }
    }

    /// How to make this version read what the earlier one stored.
    pub(super) fn fix(&self) -> String {
        match self {
            Self::Missing | Self::SometimesMissing => "add `#[serde(default)]`, or make it an `Option` that has no `with`".into(),
            Self::OtherDefault => "keep the earlier default".into(),
            Self::Renamed { from, .. } => format!(
                "keep its JSON with `#[serde(rename = {from:?})]`, or read both names with `#[serde(alias = {from:?})]`"
            ),
            Self::Denied => "keep the field, or remove `deny_unknown_fields`".into(),
            Self::DeniedBesideFlatten => "remove `deny_unknown_fields`, which serde does not support beside `flatten`".into(),
            Self::Swapped { .. } => "give each its earlier name in the JSON".into(),
            Self::Taken { .. } => "keep what is flattened into this object as it was, or use another key".into(),
            Self::Twice => "remove the `alias`, and keep a field for each name".into(),
            Self::Unread => "remove `skip_deserializing`".into(),
            Self::Changed { .. } | Self::Narrowed { .. } | Self::Lossy { .. } => {
                "keep the type, or read both forms with `#[serde(from = \"..\")]` and an untagged enum".into()
            }
            Self::Unknowable { .. } => "show with a test that the earlier JSON still decodes".into(),
            Self::Retagged { .. } => "keep the earlier `tag`, `content` or `untagged`".into(),
            Self::LostVariant { name } | Self::ReadAsOther { name, .. } => {
                format!("keep the variant, or give its successor `#[serde(alias = {name:?})]`")
            }
            Self::Shadowed { by } => format!("the first variant that fits is taken, so move `{by}` further down"),
            Self::Buffered { .. } => "keep it out of `flatten`, of untagged enums and of those with only a `tag`".into(),
            Self::NotChecked { .. } => "keep a test that decodes a sample of the stored JSON".into(),
        }
    }

    /// How to keep the earlier version able to read what this one writes.
    pub(super) fn rollback_fix(&self) -> String {
        match self {
            Self::Missing | Self::SometimesMissing => {
                "keep writing it, until every version that can run has `#[serde(default)]` on it"
                    .into()
            }
            Self::Renamed { from, to, .. } => format!(
                "keep writing the earlier name for one release, with `#[serde(rename = {to:?}, alias = {from:?})]`"
            ),
            Self::Denied | Self::DeniedBesideFlatten => {
                "first deploy a version without `deny_unknown_fields`".into()
            }
            _ => "deploy this version everywhere before anything writes the new form".into(),
        }
    }
}
