//! The command line. It is public only so that the binary can call it.

mod codegen;
mod compat;
mod console;
mod describe;
mod explain;
mod init;
mod revision;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::console::{Console, Status};
use crate::diagnostic::list;
use crate::source::relative;
use crate::workspace::{Cargo, MANIFEST};
use crate::{Error, config};

/// Generates readable glue for message handlers: transaction, handler, outbox, commit, and only
/// then the after-commit hooks.
#[derive(Parser)]
#[command(name = "wolverine", version, after_help = EXIT_STATUS)]
struct Arguments {
    /// The config [default: the nearest wolverine.toml, here or above]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

const EXIT_STATUS: &str = "\
Exit status:
  0  fine, perhaps with warnings
  1  errors in the source or the config, stale glue, a breaking change, or warnings under --deny-warnings
  2  bad usage, or a file that cannot be read or written";

#[derive(Subcommand)]
enum Command {
    /// Check the handlers, then write the glue
    Codegen(codegen::Options),
    /// Check that what earlier versions stored still decodes, and the other way round
    Compat(compat::Options),
    /// Show the chains, or say why something is or is not a handler
    Describe(describe::Options),
    /// Explain a diagnostic, or list them all
    Explain {
        /// A code, such as unsequenced-batch
        code: Option<String>,
    },
    /// Create a starter app, or set an existing package up
    Init(init::Options),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Runs the process's arguments.
pub fn run() -> ExitCode {
    let Arguments { config, command } = Arguments::parse();
    let config = || config.map_or_else(|| find_config(&current_folder()?), Ok);
    let mut console = Console::default();
    let status = match command {
        Command::Codegen(options) => {
            config().and_then(|it| codegen::run(&it, &options, &mut console))
        }
        Command::Compat(options) => {
            config().and_then(|it| compat::run(&it, &options, &mut console))
        }
        Command::Describe(options) => {
            config().and_then(|it| describe::run(&it, &options, &mut console))
        }
        Command::Explain { code } => explain::run(code.as_deref(), &mut console),
        Command::Init(options) => init::run(&options, &mut console),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "wolverine", &mut script);
            console.print(&String::from_utf8_lossy(&script));
            Ok(Status::Fine)
        }
    };
    console.finish(status)
}

/// The nearest config. Where there is none, the error names those of the workspace's members.
fn find_config(folder: &Path) -> Result<PathBuf, Error> {
    config::find(folder).map_err(|none_above| {
        let manifest = folder.ancestors().map(|it| it.join(MANIFEST)).find(|it| it.is_file());
        let workspace = manifest.and_then(|it| Cargo { base: folder }.members(&it).ok());
        let configs = workspace.iter().flat_map(|it| &it.packages);
        let configs =
            configs.map(|package| package.manifest_path.with_file_name(config::FILE_NAME));
        let mut flags: Vec<_> = configs
            .filter(|config| config.is_file())
            .map(|config| format!("--config {}", relative(folder, config.as_std_path())))
            .collect();
        flags.sort();
        if flags.is_empty() {
            return none_above;
        }
        Error::usage(format!(
            "there is no `{}` here or above, but a member of this workspace has one; \
             run this in its folder, or add {}",
            config::FILE_NAME,
            list(flags, "or")
        ))
    })
}

fn current_folder() -> Result<PathBuf, Error> {
    std::env::current_dir().map_err(|error| Error::io("read", ".".as_ref(), error))
}
