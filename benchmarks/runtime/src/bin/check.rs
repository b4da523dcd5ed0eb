//! Times `cargo check` of a package of handlers, with their glue or without.
//!
//! Only rustc's work on that package counts. Its dependencies are fresh, and so is the glue, since
//! the generator's time is measured by the benchmark `generator`.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::{ArgAction, Parser};
use harness::{Figures, Run, Step};
use serde_json::Value;
use wolverine_benchmarks::{handlers, manifest};

/// A new value of `STAMP` makes cargo check the package again, and not run its build script.
const ROOT: &str = r#"#![allow(unused_variables)]
#[cfg(feature = "glue")]
wolverine::include_generated!(pub);
pub const STAMP: &str = env!("STAMP");
pub struct Clock;
"#;

#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    run: Run,
    #[arg(long, action = ArgAction::Set)]
    glue: bool,
}

fn main() -> Result<()> {
    let Arguments { run, glue } = Arguments::parse();
    let count = usize::try_from(run.count)?.next_multiple_of(10);
    let work = env::current_exe()?.with_file_name("check-work");
    let package = work.join(format!("handlers-{count}"));
    let check = |stamp: &str| {
        let mut cargo = Command::new("cargo");
        cargo.args(["check", "--quiet", "--message-format=json-render-diagnostics"]);
        cargo.args(glue.then_some("--features=glue")).current_dir(&package);
        cargo.env("CARGO_TARGET_DIR", work.join("target")).env("CARGO_INCREMENTAL", "0");
        messages(cargo.env("STAMP", stamp))
    };
    if run.step == Step::Prepare {
        write_package(&package, count)?;
        return check("prepare").map(drop);
    }

    let start = Instant::now();
    let messages = check("measure")?;
    let time = start.elapsed();
    let checked =
        messages.iter().filter(|message| message["fresh"] == false).map(|it| &it["target"]["name"]);
    ensure!(checked.eq([&Value::from("handlers")]), "cargo did not check just the one package");
    let chains = chains(&messages)?;
    ensure!(chains == count, "the glue has {chains} chains, and not {count}");
    Figures::of_calls(1, time).print()
}

fn write_package(package: &Path, count: usize) -> Result<()> {
    let benchmarks = Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("no workspace")?;
    let repository = benchmarks.parent().context("no repository")?.display();
    let dependencies = format!(
        "serde = {{ version = '1', features = ['derive'] }}\n\
         sqlx = {{ version = '0.9', default-features = false }}\n\
         wolverine = {{ path = '{repository}/crates/wolverine', features = ['sqlite'] }}\n\
         [build-dependencies]\n\
         wolverine-codegen = {{ path = '{repository}', default-features = false }}\n\
         [features]\nglue = []"
    );
    let modules = handlers(&package.join("src"), count, "")?;
    fs::write(package.join("src/lib.rs"), format!("{ROOT}{modules}"))?;
    fs::write(package.join("build.rs"), include_str!("../../app/build.rs"))?;
    fs::write(package.join("wolverine.toml"), "[app]\nstore = 'sqlite'\n")?;
    fs::write(package.join("Cargo.toml"), manifest("handlers", &dependencies))?;
    fs::copy(benchmarks.join("Cargo.lock"), package.join("Cargo.lock"))?;
    Ok(())
}

fn messages(cargo: &mut Command) -> Result<Vec<Value>> {
    let output = cargo.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{cargo:?} failed");
    Ok(serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter()
        .collect::<Result<_, _>>()?)
}

/// The glue has a file for each chain, `providers.rs` and `mod.rs`.
fn chains(messages: &[Value]) -> Result<usize> {
    let folders = messages.iter().filter_map(|message| message["out_dir"].as_str());
    let glue = folders.map(|it| PathBuf::from(it).join("wolverine")).find(|it| it.exists());
    Ok(fs::read_dir(glue.context("there is no glue")?)?.count() - 2)
}
