//! `wolverine compat`: compares what the app stores with what earlier versions did.

use std::path::{Path, PathBuf};

use super::console::{Console, Format, Status, counted};
use super::revision::Repository;
use crate::compat::{self, Earlier};
use crate::config::Config;
use crate::diagnostic::list;
use crate::disk::real;
use crate::stored::Stored;
use crate::{Error, pipeline};

#[derive(clap::Args)]
pub(super) struct Options {
    /// An earlier version: a git revision, or a folder. Give it once for each
    #[arg(long, required = true, num_args = 1.., value_name = "REV_OR_DIR", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    against: Vec<String>,
    /// Fail if there is a warning
    #[arg(long)]
    deny_warnings: bool,
    /// How to print diagnostics
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub(super) fn run(
    config: &Path,
    options: &Options,
    console: &mut Console,
) -> Result<Status, Error> {
    console.format = options.format;
    let (config, current) = pipeline::stored(config)?;
    let repository = Repository::around(&config.folder);
    let earlier = options.against.iter().map(|name| earlier(name, &config, &repository));
    let earlier = earlier.collect::<Result<Vec<_>, _>>()?;
    let diagnostics = compat::check(&config, &current, &earlier);
    let status = console.report(&diagnostics);
    if status == Status::Fine && options.deny_warnings && diagnostics.iter().any(|it| !it.is_note())
    {
        return Ok(console.deny_warnings());
    }
    if status == Status::Fine {
        let names = counted(current.items.len(), "stored name");
        console.status("Compared", &format!("{names} with {}", list(&options.against, "and")));
    }
    Ok(status)
}

fn earlier(
    name: &str,
    config: &Config,
    repository: &Result<Repository, String>,
) -> Result<Earlier, Error> {
    let file = &config.source.path;
    let from_top = repository.as_ref().ok().and_then(|it| file.strip_prefix(&it.top).ok());
    let in_folder = config_in(Path::new(name), file, from_top);
    let commit = repository.as_ref().ok().and_then(|it| it.commit(name));
    let (prefix, stored) = match (in_folder, repository, commit) {
        (Some(_), _, Some(_)) => {
            return Err(Error::usage(format!(
                "`{name}` is both a folder and a revision; write `./{name}` or `{name}~0`"
            )));
        }
        (Some(earlier), ..)
            if real(&earlier).ok() == real(file).ok()
                && real(earlier.parent().unwrap_or(&earlier)).ok().as_ref()
                    == Some(&config.folder) =>
        {
            return Err(Error::usage(format!(
                "`{name}` is this version itself; name a revision, or the folder of another"
            )));
        }
        (Some(earlier), ..) => {
            let folder = earlier.parent().unwrap_or(&earlier).display();
            (format!("{folder}/"), read(name, &earlier)?)
        }
        (_, Ok(repository), Some(commit)) => {
            let export = repository.export(&commit)?;
            let from_top = from_top.unwrap_or(file);
            let earlier = export.top.join(from_top);
            if !earlier.is_file() {
                return Err(Error::usage(format!(
                    "`{name}` has no `{}`; if the app was elsewhere, check that revision out, and name the app's folder",
                    from_top.display()
                )));
            }
            (format!("{name}:"), read(name, &earlier)?)
        }
        _ if Path::new(name).is_dir() => {
            return Err(Error::usage(format!(
                "the folder `{name}` has no `{}`",
                config.source.name
            )));
        }
        (_, Ok(repository), None) => return Err(repository.lacks(name)),
        (_, Err(why), _) => {
            return Err(Error::usage(format!(
                "`{name}` is no folder, and git cannot look for a revision: {why}"
            )));
        }
    };
    Ok(Earlier { name: name.to_owned(), prefix, stored })
}

/// The config in another checkout of the repository, or in another folder of the app.
fn config_in(folder: &Path, own: &Path, from_top: Option<&Path>) -> Option<PathBuf> {
    let names = from_top.into_iter().chain(own.file_name().map(Path::new));
    names.map(|name| folder.join(name)).find(|file| file.is_file())
}

/// Its mistakes are not this version's, so they make no diagnostics.
fn read(name: &str, config: &Path) -> Result<Stored, Error> {
    let unreadable = |error| Error::usage(format!("cannot read the version `{name}`: {error}"));
    pipeline::stored(config).map(|(_, stored)| stored).map_err(unreadable)
}
