//! Copies the runtime's tables as SQL, with the server's own program.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::drivers::Server;
use crate::world::World;

/// How the lines start that are comments, or that only set the session up.
const NOISE: [&str; 5] = ["--", "/*", "\\", "SET ", "SELECT pg_catalog.set_config"];

pub async fn dump(world: &World) -> Result<String> {
    let output = if world.server == Server::Postgres {
        Command::new("pg_dump")
            .args(["--inserts", "--no-owner", "--table=wolverine_*", &world.url])
            .output()?
    } else {
        let name = world.url.rsplit(['/', '?']).nth(1).context("the URL names no database")?;
        Command::new("mariadb-dump")
            .args([
                "--no-defaults",
                "--host=127.0.0.1",
                "--user=tester",
                "--password=secret",
                "--compact",
            ])
            .args(["--single-transaction", "--skip-extended-insert"])
            .arg(format!("--port={}", world.server.port()))
            .args(["item", "parent", "contested"].map(|it| format!("--ignore-table={name}.{it}")))
            .arg(name)
            .output()?
    };
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let is_kept = |line: &&str| *line != "\n" && !NOISE.iter().any(|it| line.starts_with(it));
    Ok(String::from_utf8(output.stdout)?.split_inclusive('\n').filter(is_kept).collect())
}
