//! What an existing package lacks: the dependencies, a config, and a build script that checks the glue.

use std::fs;
use std::path::{Path, PathBuf};

use toml_edit::{Array, InlineTable, Item, value};

use super::document::Document;
use super::source::{GENERATOR, Source};
use super::{BUILD_SCRIPT, Edits, Options, Store, workspace};
use crate::cli::console::Console;
use crate::source::relative;
use crate::workspace::{MANIFEST, RUNTIME};
use crate::{Error, config};

const BARE_CONFIG: &str = include_str!("../../../templates/wolverine.toml");
/// It fits any `main`, and a failed check fails the build all the same.
const CHECK: &str = "let _ = wolverine_codegen::check();";

/// The package's config: one further up that names it, or else the one beside its manifest.
pub(super) fn config_of(folder: &Path) -> Result<PathBuf, Error> {
    let own = folder.join(config::FILE_NAME);
    let (Ok(nearest), true) = (config::find(folder), folder.join(MANIFEST).exists()) else {
        return Ok(own);
    };
    let config = Document::read(&nearest)?;
    let manifest = Document::read(&folder.join(MANIFEST))?;
    let named = config.get(&["app", "package"]).and_then(Item::as_str);
    let is_named =
        named.is_some() && named == manifest.get(&["package", "name"]).and_then(Item::as_str);
    Ok(if is_named { nearest } else { own })
}

/// `root` is the manifest of the workspace above the package.
pub(super) fn set_up(
    folder: &Path,
    options: &Options,
    root: Option<Document>,
    console: &Console,
) -> Result<Edits, Error> {
    let mut manifest = Document::read(&folder.join(MANIFEST))?;
    if manifest.get(&["package"]).is_none() {
        return Err(Error::usage(format!(
            "`{}` has no package; name the folder of the app's own",
            manifest.path.display()
        )));
    }
    let mut root = root.filter(|_| manifest.get(&["workspace"]).is_none());
    let source = match source_of_runtime(&manifest, root.as_ref()) {
        Some(source) => source,
        None => {
            let source = Source::find(options.runtime.as_deref(), console)?;
            let runtime = source.runtime(folder, options.store.map(Store::name));
            manifest.table(&["dependencies"])?.insert(RUNTIME, runtime);
            source.patch(root.as_mut().unwrap_or(&mut manifest))?;
            source
        }
    };
    if dependency(&manifest, "build-dependencies", GENERATOR).is_none() {
        manifest.table(&["build-dependencies"])?.insert(GENERATOR, source.generator(folder)?);
    }

    if let Some(store) = options.store {
        add_feature(&mut manifest, store.name())?;
    }
    if let (Some(root), None) = (&mut root, manifest.get(&["package", "workspace"])) {
        workspace::add_member(root, folder)?;
    }

    let mut edits = Edits::default();
    edits.add_if_changed(&manifest);
    root.inspect(|root| edits.add_if_changed(root));
    add_config(folder, options.store, &mut edits)?;
    add_build_script(folder, &manifest, &mut edits);
    Ok(edits)
}

fn add_feature(manifest: &mut Document, feature: &str) -> Result<(), Error> {
    let key =
        dependency(manifest, "dependencies", RUNTIME).map_or(RUNTIME, |(key, _)| key).to_owned();
    let runtime = manifest.table(&["dependencies"])?.entry(&key).or_insert(Item::None);
    if let Some(version) = runtime.as_str() {
        *runtime = value(InlineTable::from_iter([("version", version)]));
    }
    let features = manifest.table(&["dependencies", &key])?.entry("features");
    if let Some(features) = features.or_insert(value(Array::new())).as_array_mut()
        && features.iter().all(|known| known.as_str() != Some(feature))
    {
        features.push(feature);
    }
    Ok(())
}

fn add_config(folder: &Path, store: Option<Store>, edits: &mut Edits) -> Result<(), Error> {
    let path = config_of(folder)?;
    let Some(store) = store else {
        if !path.exists() {
            edits.add(path, BARE_CONFIG.to_owned());
        }
        return Ok(());
    };
    let mut config =
        if path.exists() { Document::read(&path)? } else { Document::parse(&path, String::new())? };
    let set = config.table(&["app"])?.entry("store").or_insert(value(store.name()));
    if set.as_str() != Some(store.name()) {
        let path = path.display();
        return Err(Error::usage(format!("`{path}` names another store; nothing was written")));
    }
    edits.add_if_changed(&config);
    Ok(())
}

fn add_build_script(folder: &Path, manifest: &Document, edits: &mut Edits) {
    let (default_name, text) = BUILD_SCRIPT;
    let setting = manifest.get(&["package", "build"]);
    let path = folder.join(setting.and_then(Item::as_str).unwrap_or(default_name));
    let name = relative(folder, &path);
    if setting.and_then(Item::as_bool) == Some(false) {
        edits.to_do =
            Some(format!("remove `build = false` from {MANIFEST}, and run `wolverine init` again"));
    } else if !path.exists() {
        edits.add(path, text.to_owned());
    } else if !fs::read_to_string(&path).is_ok_and(|script| uses_generator(&script)) {
        edits.to_do = Some(format!(
            "add `{CHECK}` to `main` in {name}. It tells cargo which files to watch, so print \
             `cargo::rerun-if-changed` for the script's other inputs"
        ));
    }
}

/// A comment does not count.
fn uses_generator(script: &str) -> bool {
    let tokens = script.parse::<proc_macro2::TokenStream>().unwrap_or_default();
    tokens.to_string().contains("wolverine_codegen ::")
}

/// Where the package has the runtime from, if it has it. The generator must be of the same revision.
fn source_of_runtime(manifest: &Document, root: Option<&Document>) -> Option<Source> {
    let (key, mut runtime) = dependency(manifest, "dependencies", RUNTIME)?;
    let mut home = manifest;
    if runtime.get("workspace").is_some() {
        home = root.unwrap_or(manifest);
        runtime = home.get(&["workspace", "dependencies", key])?;
    }
    Some(Source::of(runtime, home.path.parent()?))
}

fn dependency<'d>(
    manifest: &'d Document,
    list: &str,
    package: &str,
) -> Option<(&'d str, &'d Item)> {
    let mut all = manifest.get(&[list])?.as_table_like()?.iter();
    all.find(|(key, it)| it.get("package").and_then(Item::as_str).unwrap_or(key) == package)
}
