//! Puts the files of a git revision into a temporary folder. The working tree and the index stay as they are.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use toml_edit::visit_mut::{VisitMut, visit_table_like_kv_mut};
use toml_edit::{DocumentMut, Item, KeyMut};

use crate::Error;
use crate::disk::real;
use crate::source::normalize;
use crate::workspace::MANIFEST;

pub(super) struct Repository {
    /// The top of its working tree.
    pub(super) top: PathBuf,
}

pub(super) struct Export {
    pub(super) top: PathBuf,
    folder: TempDir,
}

impl Repository {
    /// The error is in git's words.
    pub(super) fn around(folder: &Path) -> Result<Self, String> {
        let top = output(git(folder).args(["rev-parse", "--show-toplevel"]))?;
        Ok(Self {
            top: real(Path::new(top.trim_end_matches('\n'))).map_err(|error| error.to_string())?,
        })
    }

    pub(super) fn commit(&self, revision: &str) -> Option<String> {
        let arguments = [
            "rev-parse",
            "--verify",
            "--quiet",
            "--end-of-options",
            &format!("{revision}^{{commit}}"),
        ];
        output(git(&self.top).args(arguments)).ok().map(|hash| hash.trim().to_owned())
    }

    pub(super) fn lacks(&self, revision: &str) -> Error {
        let is_shallow = output(git(&self.top).args(["rev-parse", "--is-shallow-repository"]));
        Error::usage(if is_shallow.is_ok_and(|answer| answer.trim() == "true") {
            format!(
                "this clone is shallow, and lacks the revision `{revision}`; fetch it, as with \
                 `git fetch --unshallow --tags`, or give `actions/checkout` the setting `fetch-depth: 0`"
            )
        } else {
            format!("`{revision}` is neither a folder nor a revision of this repository")
        })
    }

    pub(super) fn export(&self, commit: &str) -> Result<Export, Error> {
        let unwritable = |error| Error::io("write to", &std::env::temp_dir(), error);
        let folder = TempDir::with_prefix("wolverine-").map_err(unwritable)?;
        let export = Export { top: real(folder.path()).map_err(unwritable)?.join("tree"), folder };
        self.write(&export, Path::new(""), commit)?;
        Ok(export)
    }

    /// Writes a commit of the repository or the submodule at `within`.
    fn write(&self, export: &Export, within: &Path, commit: &str) -> Result<(), Error> {
        let (source, target) = (self.top.join(within), export.top.join(within));
        let index = export.folder.path().join(format!("index-{commit}"));
        let run = |arguments: &[&OsStr]| {
            // An index of our own, and none of the settings that would leave files out or write to the repository.
            let settings = [
                "core.sparseCheckout=false",
                "core.hooksPath=/dev/null",
                "core.splitIndex=false",
                "core.fsmonitor=false",
                "submodule.recurse=false",
            ];
            let mut command = git(&source);
            command.args(settings.iter().flat_map(|setting| ["-c", setting])).args(arguments);
            command.env("GIT_INDEX_FILE", &index).env("GIT_LFS_SKIP_SMUDGE", "1");
            output(&mut command)
                .map_err(|why| Error::usage(format!("git cannot export `{commit}`: {why}")))
        };
        run(&["read-tree", commit].map(OsStr::new))?;
        let prefix = target.join("");
        run(&[
            OsStr::new("checkout-index"),
            "--all".as_ref(),
            "--force".as_ref(),
            "--prefix".as_ref(),
            prefix.as_ref(),
        ])?;

        for entry in run(&["ls-files", "--stage", "-z"].map(OsStr::new))?.split('\0') {
            let Some((about, path)) = entry.split_once('\t') else { continue };
            let (file, path) = (target.join(path), within.join(path));
            let name = path.file_name().and_then(OsStr::to_str).unwrap_or_default();
            match about.split(' ').collect::<Vec<_>>()[..] {
                // If the app needs one that is absent, cargo says so.
                ["160000", commit, _] if self.has_submodule(&path, commit) => {
                    self.write(export, &path, commit)?
                }
                ["100644" | "100755", ..] if name == MANIFEST => self.redirect(export, &path)?,
                // rustup would install that toolchain just to read the manifests.
                _ if matches!(name, "rust-toolchain" | "rust-toolchain.toml") => {
                    fs::remove_file(&file).map_err(|error| Error::io("remove", &file, error))?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn has_submodule(&self, path: &Path, commit: &str) -> bool {
        let submodule = Self { top: self.top.join(path) };
        submodule.top.join(".git").exists() && submodule.commit(commit).is_some()
    }

    /// Makes an exported manifest's paths lead to the export if they are inside the repository, and else to where they led.
    fn redirect(&self, export: &Export, manifest: &Path) -> Result<(), Error> {
        let file = export.top.join(manifest);
        // Cargo reports one that cannot be read, if it needs it.
        let Some(mut document) =
            fs::read_to_string(&file).ok().and_then(|it| it.parse::<DocumentMut>().ok())
        else {
            return Ok(());
        };
        let within = manifest.parent().unwrap_or(manifest);
        Redirection { top: &self.top, exported: &export.top, within }
            .visit_document_mut(&mut document);
        fs::write(&file, document.to_string()).map_err(|error| Error::io("write", &file, error))
    }
}

struct Redirection<'a> {
    top: &'a Path,
    exported: &'a Path,
    /// The manifest's folder, from the top.
    within: &'a Path,
}

impl VisitMut for Redirection<'_> {
    fn visit_table_like_kv_mut(&mut self, key: KeyMut<'_>, item: &mut Item) {
        let Some(written) = item.as_str().filter(|_| key.get() == "path") else {
            return visit_table_like_kv_mut(self, key, item);
        };
        let from_manifest = self.within.join(written);
        if !normalize(&self.exported.join(&from_manifest)).starts_with(self.exported) {
            let target = normalize(&self.top.join(from_manifest));
            let target = real(&target).unwrap_or(target);
            let target = target
                .strip_prefix(self.top)
                .map_or(target.clone(), |inside| self.exported.join(inside));
            *item = toml_edit::value(target.to_string_lossy().as_ref());
        }
    }
}

fn git(folder: &Path) -> Command {
    let mut command = Command::new("git");
    // A hook gets these, relative to a folder that is not ours.
    command
        .current_dir(folder)
        .env_remove("GIT_DIR")
        .env_remove("GIT_WORK_TREE")
        .env_remove("GIT_INDEX_FILE");
    command
}

fn output(command: &mut Command) -> Result<String, String> {
    let output = command.output().map_err(|error| format!("cannot run `git`: {error}"))?;
    if output.status.success() {
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    } else {
        Err(String::from_utf8_lossy(&output.stderr).trim().to_owned())
    }
}
