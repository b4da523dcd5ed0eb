//! Finds the tables that the macros of diesel and SeaORM declare.

use heck::ToSnakeCase;

use super::scope::Scope;
use super::{Entry, Resolver};
use crate::index::syntax::{Attributes, ItemKind, Table, TypeDef};
use crate::index::ty::Path;

/// What SeaORM's derive makes beside a `Model`.
pub(super) const ENTITY_TYPES: [&str; 4] = ["ActiveModel", "Column", "Entity", "PrimaryKey"];

impl Resolver<'_> {
    /// The table whose module `table!` makes at `path`.
    pub(crate) fn diesel_table(&self, path: &Path) -> Option<Table> {
        let modules = self.index.modules_at(&path.parent()?).iter();
        let calls = modules.flat_map(|&module| &self.scope(module).calls);
        calls.filter_map(|call| call.table.as_ref()).find(|it| it.rust_name == path.name()).cloned()
    }

    /// The table of a SeaORM `Model`, or of one of the types beside it.
    pub(crate) fn entity_table(&self, ty: &Path) -> Option<Table> {
        if ty.name() != "Model" && !ENTITY_TYPES.contains(&ty.name()) {
            return None;
        }
        let mut modules = self.index.modules_at(&ty.parent()?).iter();
        let (entry, model) = modules.find_map(|&module| entity_model(self.scope(module)))?;
        let attributes = &entry.item.attributes;
        let name = setting(attributes, "table_name")?;
        let sql_name = match setting(attributes, "schema_name") {
            Some(schema) if schema != "public" => format!("{schema}.{name}"),
            _ => name,
        };
        let columns = model.fields().iter().map(|field| {
            let column = setting(&field.attributes, "column_name");
            (field.name.text.clone(), column.unwrap_or_else(|| field.name.text.to_snake_case()))
        });
        let key = model.fields().iter().filter(|field| {
            let mut flags = field.attributes.named("sea_orm").flat_map(|it| &it.paths);
            flags.any(|flag| flag.last() == "primary_key")
        });
        Some(Table {
            rust_name: "Entity".into(),
            sql_name,
            columns: columns.collect(),
            key: key.map(|field| field.name.text.clone()).collect(),
        })
    }
}

pub(super) fn entity_model<'s, 'a>(scope: &'s Scope<'a>) -> Option<(&'s Entry<'a>, &'a TypeDef)> {
    scope.names.get("Model")?.iter().find_map(|&(entry, _)| {
        let entry = &scope.entries[entry];
        let ItemKind::Type(model) = &entry.item.kind else { return None };
        let mut derives = entry.item.attributes.named("derive").flat_map(|it| &it.paths);
        derives.any(|derive| derive.last() == "DeriveEntityModel").then_some((entry, model))
    })
}

fn setting(attributes: &Attributes, key: &str) -> Option<String> {
    Some(attributes.named("sea_orm").flat_map(|it| it.strings(key)).next()?.text.clone())
}
