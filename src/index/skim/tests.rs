use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::oracle::assert_agrees_with_syn;

/// What could make a lexer miscount delimiters.
const TRAPS: &[&str] = &[
    r#""}""#,
    r#""\"}""#,
    r#""\\""#,
    r#"r"\""#,
    r###"r##"}"#{"##"###,
    r##"br#"{"#"##,
    r#"c"}""#,
    r#"cr"\""#,
    "'}'",
    "'\"'",
    r"'\''",
    r"'\\'",
    r"b'{'",
    r"'\u{7d}'",
    "'é'",
    "'a: loop { break 'a }",
    "&x as &'static [u8]",
    "/* } /* { */ \" */ 0",
    "// } \" '\n0",
    "/**/ 0",
    "/** } */ 0",
    "r#fn",
    "a / b",
    "a < b",
    "|x| -> u8 { x }",
    "m![{ 'x }]",
    "bar\n(\"\\\n}\")",
    "1. / 2.",
    "{ mod inner { } }",
];

/// Items, in which `$` stands for an expression and `%` for more items.
const ITEMS: &[&str] = &[
    "fn plain() { $; }",
    "/// {\n#[wolverine::handler] pub(crate) async fn r#type<'a>(x: &'a [u8; { $ }]) -> impl Fn() -> u8 { $ }",
    "pub const unsafe extern \"C\" fn odd<const N: usize = { $ }>() -> Foo<{ $ }> where for<'a> &'a T: Tr<fn() -> u8> { $ }",
    "fn never() -> ! { $ }",
    "fn by_macro() -> ty! { $ } { $ }",
    "impl<T: Fn() -> u8> OrderHandler<T> { const N: u8 = $; /** } */ pub fn handle(&self) { $ } m!($); }",
    "unsafe impl<'a> Send for path::To<'a, { $ }> { type Item = [u8; $]; }",
    "const C: u8 = $;",
    "const _: () = { $; };",
    "pub static mut S: [u8; 1] = [$];",
    "#[derive(Clone)] pub struct Named<T = ()> where T: Clone { /// }\n pub a: [T; $] }",
    "struct Tuple(u8, [u8; $]);",
    "enum Choice { A = $, B { x: u8 } }",
    "union Both { a: [u8; $] }",
    "pub unsafe trait Mailer: Send + Sync { fn send() { $; } }",
    "pub type Alias<T> = Result<T, [u8; $]>;",
    "pub use a::{self as b, c::*};",
    "extern crate std as other;",
    "unsafe extern \"C\" { fn outside(x: [u8; $]); }",
    "macro_rules! rules { ($x:expr) => { $ } }",
    "a::union! { $ }",
    "#[path = \"}.rs\"] mod r#file;",
    "pub(in crate::a) mod inline { #![allow(unused)] % }",
    "#[cfg(test)] mod tests { % }",
];

fn expression() -> impl Strategy<Value = String> {
    select(TRAPS).prop_map(String::from).prop_recursive(3, 12, 3, |inner| {
        let groups = select(&[("{", ";", "}"), ("[", ",", "]"), ("f(", ",", ")")][..]);
        (groups, prop::collection::vec(inner, 1..3))
            .prop_map(|((open, joint, close), parts)| format!("{open}{}{close}", parts.join(joint)))
    })
}

fn items(inner: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    let item = (select(ITEMS), expression(), inner).prop_map(|(item, expression, inner)| {
        item.replace("$x", "\0")
            .replace('%', "\x01")
            .replace('$', &expression)
            .replace('\0', "$x")
            .replace('\x01', &inner)
    });
    (prop::collection::vec(item, 0..5), select(&["\n", "\r\n", " "][..]))
        .prop_map(|(items, gap)| items.join(gap))
}

fn file() -> impl Strategy<Value = String> {
    let start = select(&["", "#!/usr/bin/env -S cargo '{\n", "#![no_std]\n//! {\n"][..]);
    (start, items(items(Just(String::new())))).prop_map(|(start, items)| format!("{start}{items}"))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_skim_keeps_all_that_syn_sees(text in file()) {
        prop_assert!(assert_agrees_with_syn(&text), "not compared");
    }

    #[test]
    fn a_damaged_file_is_refused_or_read_alike(text in file(), at: prop::sample::Index, length in 0..4_usize, patch in "[\"'/*#r{}()<>;! ]{0,2}") {
        let start = text.floor_char_boundary(at.index(text.len() + 1));
        assert_agrees_with_syn(&format!("{}{patch}{}", &text[..start], &text[text.floor_char_boundary(start + length)..]));
    }
}

#[test]
fn the_generators_own_source_is_read_alike() {
    let source = walkdir::WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src"));
    for entry in source.into_iter().map(Result::unwrap).filter(|it| it.file_type().is_file()) {
        let text = std::fs::read_to_string(entry.path()).unwrap();
        assert!(assert_agrees_with_syn(&text), "{} was not compared", entry.path().display());
    }
}
