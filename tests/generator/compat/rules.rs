//! What `compat` says of changes to the JSON.

use super::Versions;
use crate::project::fixture;

const DERIVE: &str = "#[derive(Serialize, Deserialize)]";
const MANIFEST: &str = "//- Cargo.toml\n[package]\nname = 'app'\nedition = '2024'\n[workspace]
[dependencies]{dependencies}\nchrono = '0.4'\nrust_decimal = '1'\ntime = '0.3'\nuuid = '1'";

/// One version of a rule, as a module whose message is called `m{number}`.
fn module(number: usize, rule: &str, sign: char) -> String {
    let items = rule.lines().filter_map(|line| line.strip_prefix([sign, '='])).map(|item| {
        let item = item
            .replacen(" struct ", " pub struct ", 1)
            .replacen(" enum ", " pub enum ", 1)
            .replacen(" type ", " pub type ", 1);
        let is_type = item.contains(" struct ") || item.contains(" enum ");
        let derive = if is_type && !item.contains("derive") { DERIVE } else { "" };
        if item.contains(" M {") {
            format!("#[wolverine::message(name = \"m{number}\")] {derive}{item}\n")
        } else {
            format!("{derive}{item}\n")
        }
    });
    let items: String = items.collect();
    format!(
        "pub mod m{number} {{ use super::*;\n{items}#[wolverine::handler] pub fn take(_: &M) {{}} }}\n"
    )
}

#[test]
fn each_change_draws_what_its_rule_says() {
    let text = fixture("compat/rules.txt").replace("\r\n", "\n");
    let rules: Vec<_> = text.split("\n\n").skip(1).collect();
    let source = |sign| -> String {
        let modules = rules.iter().enumerate().map(|(number, rule)| module(number, rule, sign));
        modules.collect::<String>() + MANIFEST
    };
    let findings = Versions::new(&source('-'), &source('+')).findings();

    let mut wrong = Vec::new();
    for (number, rule) in rules.iter().enumerate() {
        let own = findings.iter().filter_map(|finding| {
            let (code, path) = finding.split_once(&format!(" m{number}"))?;
            (!path.starts_with(char::is_numeric))
                .then(|| format!("{code} {path}").trim().to_owned())
        });
        let own: Vec<_> = own.collect();
        if own != rule.lines().filter(|it| it.starts_with(char::is_alphabetic)).collect::<Vec<_>>()
        {
            wrong.push(format!("{rule}\nfound: {own:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[test]
fn a_change_is_accepted_by_its_name_or_by_a_start_of_that() {
    let version = |fields: &str| {
        format!(
            "{DERIVE} pub struct Order {{ {fields} }} #[wolverine::handler] pub fn take(_: &Order) {{}}"
        )
    };
    let versions = Versions::new(&version("id: u8"), &version("id: u8, tax: u8, taxes: u8"));
    let with = |names: &str| {
        versions
            .current
            .write("wolverine.toml", format!("app.store = 'sqlite'\ncompat.accept = [{names}]"));
        versions.findings()
    };
    assert_eq!(with("'order.tax'"), ["accepted-change order.tax", "breaking-change order.taxes"]);
    assert_eq!(with("'order'"), ["accepted-change order.tax", "accepted-change order.taxes"]);
    assert_eq!(
        with("'ord'"),
        ["accepted-change ord", "breaking-change order.tax", "breaking-change order.taxes"]
    );
}

#[test]
fn a_change_that_several_messages_share_is_reported_once_and_accepted_for_each() {
    let version = |fields: &str| {
        format!(
            "{DERIVE} pub struct Money {{ {fields} }}
            {DERIVE} pub struct Pay {{ sum: Money }} #[wolverine::handler] pub fn pay(_: &Pay) {{}}
            {DERIVE} pub struct Refund {{ sum: Money }} #[wolverine::handler] pub fn refund(_: &Refund) {{}}"
        )
    };
    let versions = Versions::new(&version("cents: u64"), &version("cents: u32"));
    assert_eq!(versions.findings(), ["breaking-change pay.sum.cents"]);
    versions.current.write("wolverine.toml", "app.store = 'sqlite'\ncompat.accept = ['pay']");
    assert_eq!(
        versions.findings(),
        ["accepted-change pay.sum.cents", "breaking-change refund.sum.cents"]
    );
}

#[test]
fn long_chains_wide_graphs_and_endless_generics_are_compared() {
    let version = |last: &str| {
        // Each type holds the next twice, so there are 2^1500 paths to the last.
        let links: String = (0..1500)
            .map(|at| format!("{DERIVE} pub struct T{at} {{ a: T{0}, b: T{0} }}\n", at + 1))
            .collect();
        format!(
            "{links}{DERIVE} pub struct T1500 {{ id: {last} }}
            {DERIVE} pub struct Grow<T> {{ own: T, next: Option<Box<Grow<(T, T)>>> }}
            {DERIVE} pub struct Ring(Box<Ring>);
            {DERIVE} pub struct M {{ chain: T0, grow: Grow<u8>, ring: Ring }}
            #[wolverine::handler] pub fn take(_: &M) {{}}"
        )
    };
    let findings = Versions::new(&version("u64"), &version("u8")).findings();
    let errors: Vec<_> = findings.iter().filter(|it| !it.starts_with("not-checked")).collect();
    assert_eq!(errors, [&format!("breaking-change m.chain{}.id", ".a".repeat(1500))]);
    assert!(findings.iter().any(|it| it.starts_with("not-checked m.grow.next")), "{findings:?}");
}

#[test]
fn what_is_accepted_in_one_place_is_still_reported_in_another() {
    let version = |fields: &str| {
        format!(
            "{DERIVE} pub struct Address {{ {fields} }} {DERIVE} pub struct M {{ ship: Address, bill: Address }}
            #[wolverine::handler] pub fn take(_: &M) {{}}"
        )
    };
    let versions = Versions::new(&version(""), &version("zip: u8"));
    for (entry, accepted, reported) in [("ship", "ship", "bill"), ("bill.zip", "bill", "ship")] {
        versions.current.write(
            "wolverine.toml",
            format!("app.store = 'sqlite'\ncompat.accept = ['m.{entry}']"),
        );
        let expected = [
            format!("accepted-change m.{accepted}.zip"),
            format!("breaking-change m.{reported}.zip"),
        ];
        assert_eq!(versions.findings(), expected);
    }
}

#[test]
fn untagged_enums_inside_each_other_are_not_tried_in_every_combination() {
    let version = |name: &str, leaf: &str| {
        let level = |at| {
            format!(
                "{DERIVE} #[serde(untagged)] pub enum U{at} {{ {name}A(Vec<U{0}>), {name}B(Box<U{0}>) }}\n",
                at + 1
            )
        };
        format!(
            "{} pub type U30 = {leaf}; #[wolverine::handler] pub fn take(_: &U0) {{}}",
            (0..30).map(level).collect::<String>()
        )
    };
    let findings = Versions::new(&version("Old", "u8"), &version("New", "bool")).findings();
    assert!(findings.contains(&"breaking-change u0(OldA)".into()), "{findings:?}");
    assert!(!findings.iter().any(|it| it.starts_with("not-checked")), "{findings:?}");
}
