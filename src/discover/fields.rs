//! Finds the fields that the glue reads from a message: the id of an aggregate or a saga, and the
//! version that it expects.

use crate::diagnostic::Diagnostic;
use crate::diagnostic::errors::UNREACHABLE_ITEM;
use crate::index::Resolver;
use crate::index::syntax::Field;
use crate::index::ty::Ty;

/// The fields of a scanned struct, in all its forms.
pub(crate) fn fields_of<'a>(resolver: &Resolver<'a>, ty: &Ty) -> Vec<&'a Field> {
    let definitions = ty.path().map(|path| resolver.definitions(path)).unwrap_or_default();
    definitions.into_iter().flat_map(|definition| definition.def.fields()).collect()
}

/// Whether `ty` has the field. It is an error if the glue cannot read it.
pub(crate) fn has_field(resolver: &Resolver<'_>, ty: &Ty, name: &str) -> Result<bool, Diagnostic> {
    let mut is_found = false;
    for definition in ty.path().map(|path| resolver.definitions(path)).unwrap_or_default() {
        let home = &resolver.index.modules[definition.entry.module].path;
        for field in definition.def.fields().iter().filter(|field| field.name.text == name) {
            if !field.visibility.admits(home, Some(&resolver.index.glue.0)) {
                let error = UNREACHABLE_ITEM
                    .at(&field.name.span, format!("the glue cannot read `{ty:#}::{name}`"));
                return Err(error.label("it is private").help("make it `pub`"));
            }
            is_found = true;
        }
    }
    Ok(is_found)
}
