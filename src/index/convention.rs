//! The naming convention, which the skimmer and discovery must read alike.

pub(crate) fn is_owner_type(name: &str) -> bool {
    name.ends_with("Handler")
}

pub(crate) fn is_owner_module(name: &str) -> bool {
    name.ends_with("_handler")
}

pub(crate) fn is_handler(name: &str) -> bool {
    name == "handle" || name.starts_with("handle_")
}

/// A function's name without the `_async` that a hook's may have.
pub(crate) fn stem(name: &str) -> &str {
    name.strip_suffix("_async").unwrap_or(name)
}

pub(crate) fn is_hook(name: &str) -> bool {
    matches!(stem(name), "before" | "validate" | "load" | "after" | "after_commit" | "finally")
}

/// The attributes that make a function a handler.
pub(crate) const HANDLER_MARKERS: [&str; 2] = ["handler", "fallback"];

/// Everything that `use wolverine::*` brings in. The runtime is not scanned, but it is ours.
pub(super) const RUNTIME_EXPORTS: &[&str] = &[
    "App",
    "AppBuilder",
    "Batcher",
    "BoxError",
    "DeadLetter",
    "DeadLetterId",
    "DeadLetters",
    "Delayed",
    "Envelope",
    "Error",
    "Handlers",
    "Local",
    "MessageMetadata",
    "Outcome",
    "OutgoingMessages",
    "Reply",
    "RoutedMessage",
    "Sender",
    "Sending",
    "UnknownMessages",
    "after",
    "after_commit",
    "allow_lint",
    "before",
    "fallback",
    "finally",
    "handler",
    "message",
    "middleware",
    "read_only",
    "skip",
    "writes",
];

pub(crate) const PRIMITIVES: &[&str] = &[
    "bool", "char", "f32", "f64", "i128", "i16", "i32", "i64", "i8", "isize", "str", "u128", "u16",
    "u32", "u64", "u8", "usize",
];

/// The part of std's prelude that appears in signatures.
pub(crate) const PRELUDE: &[&str] = &[
    "std::boxed::Box",
    "std::clone::Clone",
    "std::convert::AsRef",
    "std::convert::From",
    "std::convert::Into",
    "std::future::Future",
    "std::iter::Iterator",
    "std::marker::Copy",
    "std::marker::Send",
    "std::marker::Sized",
    "std::marker::Sync",
    "std::marker::Unpin",
    "std::ops::Fn",
    "std::ops::FnMut",
    "std::ops::FnOnce",
    "std::option::Option",
    "std::result::Result",
    "std::string::String",
    "std::string::ToString",
    "std::vec::Vec",
];

#[cfg(test)]
mod tests {
    use quote::ToTokens;

    #[test]
    fn the_list_of_exports_is_the_runtimes() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/crates/wolverine/src/lib.rs");
        let runtime = syn::parse_file(&std::fs::read_to_string(path).unwrap()).unwrap();
        let mut exports = Vec::new();
        for item in runtime.items {
            if let syn::Item::Use(syn::ItemUse { tree: syn::UseTree::Path(path), .. }) = item {
                let names = path.tree.to_token_stream().to_string();
                let names = names.split(['{', '}', ',', ' ']).filter(|name| !name.is_empty());
                exports.extend(names.map(str::to_owned));
            }
        }
        exports.sort();
        assert_eq!(exports, super::RUNTIME_EXPORTS);
    }
}
