//! Input that is broken or past a limit gets a located error, and the glue stays as it was.
//!
//! The binary under test is unoptimised, which is when stacks overflow.

use crate::project::{PING, Project};

/// Generates glue, applies `damage`, and expects an error of `code` in `file`.
#[track_caller]
fn refused(code: &str, file: &str, damage: impl FnOnce(&Project)) {
    let project = Project::new(&format!("mod other;{PING}//- src/other.rs"));
    project.wolverine("codegen").succeeds();
    let glue = project.files("src/generated");
    project.replace(
        "src/main.rs",
        "Ping;",
        "Ping; pub mod new_handler { pub fn handle(_: &super::Ping) {} }",
    );
    damage(&project);

    let found = project.wolverine("codegen --format json").exits(1).json_lines();
    assert!(
        found
            .iter()
            .any(|it| it["code"] == code && it["file"] == file && it["line"].as_u64() >= Some(1)),
        "{found:#?}"
    );
    let shown = project.wolverine("codegen").exits(1).says(file).stderr;
    assert!(shown.len() < 20_000, "the diagnostics take {} bytes", shown.len());
    assert_eq!(project.files("src/generated"), glue);
}

#[track_caller]
fn source_refused(code: &str, source: impl AsRef<[u8]>) {
    refused(code, "src/other.rs", |project| project.write("src/other.rs", source));
}

fn taking(ty: &str) -> String {
    format!(
        "pub struct OtherHandler; impl OtherHandler {{ pub fn handle(_: &crate::Ping, _: {ty}) {{}} }}"
    )
}

#[test]
fn syntax_errors() {
    for source in [
        "fn f() { (] }",
        "fn f() {",
        "}",
        "const S: &str = \"open;",
        "/* open",
        "pub struct;",
        "let x = 1;",
        "use a::b\nimpl BHandler {}",
    ] {
        source_refused("syntax-error", source);
    }
    source_refused("syntax-error", taking("&&"));
}

#[test]
fn text_that_is_not_utf_8() {
    source_refused("syntax-error", b"// caf\xe9\n");
    source_refused(
        "syntax-error",
        "\u{feff}fn f() {}".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    refused("invalid-config", "wolverine.toml", |project| {
        project.write("wolverine.toml", b"# caf\xe9\n")
    });
}

#[test]
fn cycles_of_modules_includes_aliases_and_imports() {
    source_refused("unresolved-module", "#[path = \"main.rs\"] mod again;");
    source_refused("unresolved-module", "include!(\"../src/other.rs\");");
    source_refused(
        "unresolved-type",
        format!("type A = Vec<B>; type B = Option<A>; {}", taking("&A")),
    );
    source_refused(
        "unresolved-type",
        format!("use self::A as B; use self::B as A; {}", taking("&A")),
    );
}

#[test]
fn aliases_that_double_in_size() {
    let plain: String = (0..200).map(|n| format!("type T{} = (T{n}, T{n});", n + 1)).collect();
    source_refused("input-too-large", format!("type T0 = u8; {plain} {}", taking("&T200")));
    let generic: String = (0..60).map(|n| format!("type G{}<T> = G{n}<G{n}<T>>;", n + 1)).collect();
    source_refused(
        "input-too-large",
        format!("type G0<T> = (T, T); {generic} {}", taking("&G60<u8>")),
    );
}

#[test]
fn modules_that_double_in_number() {
    refused("input-too-large", "src/f14.rs", |project| {
        for n in 0..40 {
            project.write(
                &format!("src/f{n}.rs"),
                format!("#[path = \"f{0}.rs\"] mod a; #[path = \"f{0}.rs\"] mod b;", n + 1),
            );
        }
        project.write("src/other.rs", "#[path = \"f0.rs\"] mod f;");
    });
}

#[test]
fn nesting_past_the_limits() {
    let nested = |open: &str, middle: &str, close: &str| {
        format!("{}{middle}{}", open.repeat(20_000), close.repeat(20_000))
    };
    source_refused("input-too-large", nested("mod m {", "", "}"));
    source_refused("input-too-large", format!("fn f() {}", nested("{", "", "}")));
    for ty in [
        nested("Vec<", "u8", ">"),
        nested("&", "u8", ""),
        nested("(", "u8", ")"),
        nested("fn() -> ", "u8", ""),
        format!("[u8; {}]", nested("-", "1", "")),
    ] {
        source_refused("input-too-large", taking(&ty));
    }
    source_refused(
        "input-too-large",
        format!("#[cfg({})] mod m {{}}", nested("not(", "unix", ")")),
    );
    refused("invalid-config", "wolverine.toml", |project| {
        project.write("wolverine.toml", format!("a = {}", nested("[", "", "]")))
    });
}

#[test]
fn nesting_just_within_the_limits_is_read() {
    let modules = format!(
        "{} {} {}",
        "pub mod m {".repeat(200),
        taking(&format!("&{}u8{}", "Box<".repeat(300), ">".repeat(300))),
        "}".repeat(200)
    );
    let chain: String = (0..5000).map(|n| format!("use self::A{n} as A{};", n + 1)).collect();
    let project = Project::new(&format!("{PING}{modules}"));
    assert_eq!(project.model()["chains"][0]["frames"].as_array().unwrap().len(), 3);
    project.wolverine("codegen").succeeds();

    project.write("src/main.rs", format!("{PING} pub struct A0; {chain} {}", taking("&A5000")));
    assert!(matches!(project.wolverine("codegen").code, Some(0 | 1)));
}

/// As in libc: each target has its modules, and globs that only other globs can resolve.
#[test]
fn globs_that_depend_on_each_other_do_not_multiply() {
    let target = |n| {
        let inner: String = (0..4)
            .map(|k| format!("pub mod part{k} {{ pub struct Only{n}x{k}; made!(); }}"))
            .collect();
        let globs: String = (0..4).map(|k| format!("pub use sys::part{k}::*;")).collect();
        format!(
            "if #[cfg(target_os = \"os{n}\")] {{ pub mod os{n} {{ made!(); pub mod sys {{ {inner} }} }} use os{n}::*; {globs} }}"
        )
    };
    let targets: Vec<_> = (0..25).map(target).collect();
    let presumed: String = (0..40)
        .map(|n| format!("pub mod m{n} {{ made!(); }} use m{n}::*; use unknown{n}::*;"))
        .collect();
    let source = format!(
        "{PING} pub mod c {{ cfg_if! {{ {} }} }} pub mod d {{ {presumed} {} }}",
        targets.join(" else "),
        taking("&crate::c::Only7x2, _: &Nowhere")
    );
    let found = Project::new(&source).diagnostics();
    assert_eq!(
        found.iter().map(|it| &it["message"]).collect::<Vec<_>>(),
        ["`Nowhere` is ambiguous"]
    );
}

#[test]
fn files_past_the_size_limits() {
    source_refused("input-too-large", vec![b' '; (16 << 20) + 1]);
    refused("input-too-large", "wolverine.toml", |project| {
        project.write("wolverine.toml", vec![b' '; (1 << 20) + 1])
    });
}

#[test]
fn a_module_that_is_a_folder() {
    refused("unresolved-module", "src/main.rs", |project| {
        std::fs::remove_file(project.path("src/other.rs")).unwrap();
        std::fs::create_dir(project.path("src/other.rs")).unwrap();
    });
}

#[test]
fn a_broken_manifest() {
    refused("invalid-config", "Cargo.toml", |project| {
        project.replace("Cargo.toml", "[dependencies]", "[dependencies")
    });
    refused("invalid-config", "Cargo.toml", |project| {
        project.replace("Cargo.toml", "2024", "1999")
    });
    refused("invalid-config", "Cargo.toml", |project| {
        project.replace("Cargo.toml", "[workspace]", "gone = { path = \"gone\" }\n[workspace]")
    });
}

#[test]
fn an_excluded_module_may_be_broken() {
    let source = format!(
        "mod broken; mod missing;{PING}//- src/broken.rs\nfn f( {{\n//- wolverine.toml\n[discovery]\nexclude = ['app::broken', 'app::missing']"
    );
    Project::new(&source).wolverine("codegen --deny-warnings").succeeds();
}
