//! Runs the stages in their order. The binary, build scripts and tests all come through here.

use std::fmt;
use std::num::NonZero;
use std::path::Path;

use crate::describe::Model;
use crate::diagnostic::{Diagnostic, tidy};
use crate::discover::convention::WATCHLIST;
use crate::disk::Disk;
use crate::emit::{self, File};
use crate::index::{Index, Resolver};
use crate::lint::{self, App};
use crate::source::Source;
use crate::stored::{self, Stored};
use crate::workspace::{self};
use crate::{Error, chain, config, discover, effects, output};

/// Holds the deepest input that the limits let through, even unoptimised. Only the pages that are
/// touched take memory.
const STACK: usize = 256 << 20;
const MAX_THREADS: usize = 8;

/// An app's glue and model, in memory. It displays as all its files, each under its name.
#[derive(Debug)]
pub struct Glue {
    files: Vec<File>,
    model: Model,
    warnings: Vec<Diagnostic>,
}

impl Glue {
    /// The files of the modules, and then `mod.rs`.
    pub fn files(&self) -> &[File] {
        &self.files
    }

    /// What `wolverine describe` prints.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// The warnings, in the order of their places.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }
}

impl fmt::Display for Glue {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&emit::listing(&self.files))
    }
}

/// Generates the glue for a `wolverine.toml`, and writes nothing.
///
/// ```
/// let glue = wolverine_codegen::generate("wolverine.toml")?;
/// assert!(glue.warnings().is_empty());
/// assert!(glue.files().iter().any(|file| file.name() == "mod.rs"));
/// # Ok::<(), wolverine_codegen::Error>(())
/// ```
///
/// # Errors
/// If the source or the config has an error, or a file cannot be read.
pub fn generate(config: impl AsRef<Path>) -> Result<Glue, Error> {
    analyze(config.as_ref(), Caller::Library, |analysis| {
        let files = analysis.emit()?;
        Ok(Glue {
            files,
            model: Model::of(analysis.app, analysis.resolver),
            warnings: analysis.diagnostics,
        })
    })
}

/// What all the stages ahead of `emit` found.
pub(crate) struct Analysis<'a> {
    pub(crate) app: App<'a>,
    pub(crate) resolver: &'a Resolver<'a>,
    /// Errors too, since the model is whole without the glue.
    pub(crate) diagnostics: Vec<Diagnostic>,
}

impl Analysis<'_> {
    /// The glue, unless there is an error.
    pub(crate) fn emit(&self) -> Result<Vec<File>, Error> {
        if self.diagnostics.iter().any(Diagnostic::is_error) {
            return Err(Error::of(self.diagnostics.clone()));
        }
        let App { config, index, model, plan, .. } = self.app;
        emit::emit(emit::Input { config, workspace: index.workspace, model, plan })
    }
}

/// The build script that an analysis is for.
#[derive(Clone, Copy)]
pub(crate) struct Script<'a> {
    /// The folder of its package.
    pub(crate) package: &'a Path,
    /// Whether it generates the glue, and does not just check it.
    pub(crate) generates: bool,
    /// What stands in for the config's file.
    pub(crate) config_text: Option<&'a str>,
}

/// Who asks for an analysis.
#[derive(Clone, Copy)]
pub(crate) enum Caller<'a> {
    Library,
    Script(Script<'a>),
    /// Its process ends next, so the index is not freed. On a large app, that takes a fifteenth of the time.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    Cli,
}

/// Analyses an app, and lends the result to `then`.
pub(crate) fn analyze<T: Send>(
    config: &Path,
    caller: Caller<'_>,
    then: impl FnOnce(Analysis<'_>) -> Result<T, Error> + Send,
) -> Result<T, Error> {
    let script = if let Caller::Script(script) = caller { Some(script) } else { None };
    with_large_stacks(|| {
        let config = match script {
            Some(Script { package, config_text: Some(text), .. }) => {
                config::parse(Source::new(package, config, text.to_owned()), package.to_owned())?
            }
            _ => config::load(config)?,
        };
        let workspace = workspace::load(&config, script.map(|script| script.package))?;
        let built = Index::build(&config, &workspace, &Disk, &WATCHLIST);
        let index = match caller {
            Caller::Cli => Box::leak(Box::new(built)),
            Caller::Library | Caller::Script(_) => &built,
        };
        let resolver = Resolver::new(index);
        let (mut model, mut diagnostics) = discover::discover(&config, &resolver);
        if let Some(widened) = &workspace.widened {
            let index = Index::build(&config, &widened.workspace, &Disk, &WATCHLIST);
            let (wide, _) = discover::discover(&config, &Resolver::new(&index));
            model.skipped.extend(discover::left_out(&model, &wide, widened));
        }
        let (plan, errors) = chain::plan(&config, &model, &resolver);

        // With a module or a crate missing, whatever else is said could mislead.
        let mut missing = discover::unlisted_dependencies(&config, &resolver);
        missing.extend(index.errors());
        missing.extend(output::misplaced(&config, index));
        if !missing.is_empty() {
            return Err(Error::of(missing));
        }
        let (effects, in_config) = effects::find(&config, &model, &plan, &resolver, &Disk);
        let app = App {
            config: &config,
            index,
            model: &model,
            plan: &plan,
            effects: &effects,
            has_errors: !diagnostics.is_empty(),
            is_generating_in_script: script.is_some_and(|script| script.generates),
        };
        diagnostics.extend(errors.into_iter().chain(in_config));
        let mut diagnostics = discover::suggest_skip(&model, &resolver, diagnostics);
        diagnostics.extend(lint::check(&app));
        tidy(&mut diagnostics);
        then(Analysis { app, resolver: &resolver, diagnostics })
    })
}

/// What an app stores, with its config. It runs only the stages that this takes, and writes nothing.
pub(crate) fn stored(config: &Path) -> Result<(config::Config, Stored), Error> {
    with_large_stacks(|| {
        let config = config::load(config)?;
        let workspace = workspace::load_listed(&config)?;
        let index = Index::build(&config, &workspace, &Disk, &WATCHLIST);
        let resolver = Resolver::new(&index);
        let (model, mut errors) = discover::discover(&config, &resolver);
        let stored = stored::find(&config, &model, &resolver);
        if !index.errors().is_empty() {
            errors = index.errors();
        }
        if errors.is_empty() { Ok((config, stored)) } else { Err(Error::of(errors)) }
    })
}

fn with_large_stacks<T: Send>(work: impl FnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
    let asked = std::env::var("RAYON_NUM_THREADS").ok().and_then(|count| count.parse().ok());
    let threads = asked.or(std::thread::available_parallelism().ok()).map_or(1, NonZero::get);
    let pool =
        rayon::ThreadPoolBuilder::new().num_threads(threads.min(MAX_THREADS)).stack_size(STACK);
    pool.build()
        .map_err(|error| Error::usage(format!("cannot start a thread: {error}")))?
        .install(work)
}
