//! Carries out the calls of database libraries, by the roles that their data gives them.

use std::collections::VecDeque;

use super::bind::is_place;
use super::calls::{Call, is_callable};
use super::log::{Action, Log};
use super::walk::{Walk, row_type};
use crate::effects::library::{DIESEL, LIBRARIES, LibraryId, Role, SEA_ORM, library_of};
use crate::effects::model::{Connection, ConnectionKind};
use crate::effects::types::{field, inside, typed};
use crate::effects::value::{Origin, PRESENCE, Root, Shape, Sources, Type, Value, join};
use crate::index::body::{Expr, Word};
use crate::index::ty::{Path, Ty};
use crate::source::Span;

impl Walk<'_, '_, '_> {
    pub(super) fn library_function(&mut self, path: &Path, call: &Call<'_>) -> Option<Value> {
        let library = library_of(path)?;
        Some(self.play(library, LIBRARIES[library].function(path)?, None, &call.values, call))
    }

    /// `Entity::find()` and its like.
    pub(super) fn entity_function(
        &mut self,
        ty: &Ty,
        name: &str,
        call: &Call<'_>,
    ) -> Option<Value> {
        let table = self.entity(ty)?;
        let library = &LIBRARIES[SEA_ORM];
        let calls = if ty.path()?.name() == "Entity" { &library.methods } else { &library.records };
        Some(self.play(SEA_ORM, calls.get(name)?, Some(table), &call.values, call))
    }

    fn entity(&self, ty: &Ty) -> Option<Value> {
        let (table, row) = self.reader.program.entity(ty)?;
        Some(Value::of(Shape::Table(SEA_ORM, table), Vec::new()).with_type(row_type(&row)))
    }

    /// `None` if the receiver is not a library's, or the method is not.
    pub(super) fn library_method(&mut self, name: &Word, call: &Call<'_>) -> Option<Value> {
        let (receiver, arguments) = call.values.split_first()?;
        let built =
            if receiver.shape == Shape::Either { receiver.parts.first()? } else { receiver };
        if let Shape::Built(library, ..) | Shape::Table(library, _) | Shape::Column(library, ..) =
            built.shape
        {
            let roles = match LIBRARIES[library].methods.get(name) {
                Some(roles) => roles,
                None => match self.conversion(name, call) {
                    Some(_) => return Some(receiver.clone()),
                    None => &[Role::Other],
                },
            };
            return Some(self.play(library, roles, Some(receiver.clone()), arguments, call));
        }
        if receiver.is_container() {
            return None;
        }
        if let Some(connection) = self.reader.connection(receiver) {
            let library = self.reader.providers.library(connection)?;
            return Some(self.play(
                library,
                LIBRARIES[library].connections.get(name)?,
                Some(receiver.clone()),
                arguments,
                call,
            ));
        }
        if let Some(table) = receiver.ty.exact().and_then(|ty| self.entity(ty)) {
            return Some(self.play(
                SEA_ORM,
                LIBRARIES[SEA_ORM].records.get(name)?,
                Some(table),
                &call.values,
                call,
            ));
        }
        let (library, is_exact) = match &receiver.ty {
            Type::Exact(ty) => (library_of(ty.head()?)?, true),
            Type::MadeBy(path) => (library_of(path)?, false),
            Type::Unknown | Type::From(_) => return None,
        };
        let calls = &LIBRARIES[library];
        let roles =
            calls.rows.get(name).or_else(|| calls.methods.get(name).filter(|_| is_exact))?;
        let subject = self.named_by_constructor(receiver, call).unwrap_or_else(|| receiver.clone());
        Some(self.play(library, roles, Some(subject), arguments, call))
    }

    /// A MongoDB collection that a struct keeps in a field, with the name that its constructors give it.
    fn named_by_constructor(&mut self, collection: &Value, call: &Call<'_>) -> Option<Value> {
        let Some(Expr::Field(holder, name)) = call.exprs.first() else { return None };
        if collection.ty.exact()?.path()?.name() != "Collection" || !is_place(holder) {
            return None;
        }
        let holder = self.eval(holder);
        let mut named = Vec::new();
        for id in self.reader.program.constructors(holder.ty.exact()?) {
            let made = self
                .reader
                .call(&mut Log::default(), call.span, &Sources::default(), id, Vec::new())
                .value;
            named.push((field(self.reader.program.resolver, &made, name), Sources::default()));
        }
        Some(join(named)).filter(|it| matches!(it.shape, Shape::Built(..)))
    }

    pub(super) fn play(
        &mut self,
        library: LibraryId,
        roles: &[Role],
        mut subject: Option<Value>,
        arguments: &[Value],
        call: &Call<'_>,
    ) -> Value {
        let mut arguments: VecDeque<_> = arguments.iter().cloned().collect();
        let mut row = call
            .types
            .last()
            .filter(|ty| !matches!(ty, Ty::Infer))
            .map(|ty| Type::Exact(ty.clone().into()));
        for &role in roles {
            let mut next = || arguments.pop_front().unwrap_or_else(Value::unknown);
            let current = subject.clone().unwrap_or_else(Value::unknown);
            subject = match role {
                Role::Keep => subject,
                Role::Skip => Some(next()).and(subject),
                Role::Subject => {
                    let subject = next();
                    Some(self.row_of_record(library, &subject, call).unwrap_or(subject))
                }
                Role::RowType => {
                    row = Some(next().ty.clone());
                    subject
                }
                Role::File => {
                    let folder = self
                        .reader
                        .program
                        .resolver
                        .index
                        .crate_of(self.scope.function.entry.module)
                        .folder
                        .clone();
                    let text = self.file(folder, &next());
                    arguments.push_front(text);
                    subject
                }
                Role::Get => return column_of(&current, &next(), call),
                Role::Acquire | Role::Begin | Role::Pool | Role::Transaction => {
                    return self.connect(role, &current, &next(), call.span);
                }
                _ if role.runs() && !LIBRARIES[library].runs_when_awaited => {
                    let (statement, connection) = match self.reader.connection(&current) {
                        Some(_) => (next(), current),
                        None => (current, next()),
                    };
                    let row = row.unwrap_or_else(|| row_of(library, &statement));
                    let connection = self.connection_in(&connection, call.span);
                    return self.run(role, statement, connection, row, call.span);
                }
                _ => {
                    let arity = if role.runs() || (role == Role::Sql && subject.is_some()) {
                        0
                    } else {
                        role.arity()
                    };
                    let taken: Vec<_> = arguments.drain(..arity.min(arguments.len())).collect();
                    Some(self.build(library, role, subject, taken, call))
                }
            };
        }
        let subject = subject.unwrap_or_else(Value::unknown);
        // The turbofish of diesel's `bind` and of `eq` is not the type of the rows.
        let names_rows = matches!(subject.shape, Shape::Built(_, role, _) if role != Role::Bind);
        let subject =
            row.filter(|_| names_rows).map_or(subject.clone(), |row| subject.with_type(row));
        let changes = roles.iter().any(|role| {
            matches!(role, Role::Push | Role::PushBind | Role::PushValues | Role::PushUnknown)
        });
        if let (true, Some(receiver)) = (changes, call.exprs.first()) {
            self.change(receiver, |_| subject.clone());
        }
        subject
    }

    fn build(
        &mut self,
        library: LibraryId,
        mut role: Role,
        subject: Option<Value>,
        mut taken: Vec<Value>,
        call: &Call<'_>,
    ) -> Value {
        match role {
            Role::Values | Role::Replace => {
                taken = taken.iter().map(|value| self.with_all_fields(value)).collect()
            }
            Role::Other
                if taken
                    .iter()
                    .any(|it| is_callable(it) || self.reader.connection(it).is_some()) =>
            {
                role = Role::Opaque
            }
            _ => {}
        }
        let row = match &subject {
            Some(subject)
                if subject.shape != Shape::Plain && self.reader.connection(subject).is_none() =>
            {
                subject.ty.clone()
            }
            Some(collection) => collection
                .ty
                .exact()
                .and_then(|ty| ty.parts().last())
                .filter(|_| role != Role::Table)
                .map(row_type)
                .unwrap_or_default(),
            None => Type::Unknown,
        };
        let start = subject.or_else(|| (role != Role::Sql).then(|| Value::tuple([])));
        let built = Value::of(
            Shape::Built(library, role, Some(call.span.clone())),
            start.into_iter().chain(taken).collect(),
        );
        if role == Role::Opaque
            && built.parts.iter().any(|part| self.reader.connection(part).is_some())
        {
            self.log.lose(call.span, "this call of the database library is not known");
        }
        built.with_type(row)
    }

    /// In diesel, a struct with a key stands for its own row, as in `update(&account)`.
    fn row_of_record(
        &mut self,
        library: LibraryId,
        record: &Value,
        call: &Call<'_>,
    ) -> Option<Value> {
        if library != DIESEL || !matches!(record.shape, Shape::Plain | Shape::Record(_)) {
            return None;
        }
        let table = self.reader.program.diesel_table_of(record.ty.exact()?)?;
        let mut parts: Vec<_> =
            table.key.iter().map(|name| record.field(&name.as_str().into())).collect();
        let key = if parts.len() == 1 { parts.remove(0) } else { Value::tuple(parts) };
        let table = Value::of(Shape::Table(DIESEL, table), Vec::new());
        Some(self.build(DIESEL, Role::Key, Some(table), vec![key], call))
    }

    /// A struct that stands for all its fields, as a changeset does. SeaORM's active models set only some.
    fn with_all_fields(&self, value: &Value) -> Value {
        let resolver = self.reader.program.resolver;
        let definitions = value
            .ty
            .exact()
            .and_then(Ty::path)
            .map(|path| resolver.definitions(path))
            .unwrap_or_default();
        match definitions.first().map(|it| it.def.fields()) {
            Some(fields)
                if !fields.is_empty() && matches!(value.shape, Shape::Plain | Shape::Record(_)) =>
            {
                let fields = fields
                    .iter()
                    .map(|field| Word::from(field.name.text.as_str()))
                    .map(|name| (name.clone(), value.field(&name)));
                Value::record(value.ty.clone(), value.origin.clone(), fields.collect())
            }
            _ => value.clone(),
        }
    }

    /// Runs a statement that waits to be awaited.
    pub(super) fn awaited(&mut self, future: Value) -> Value {
        let stages = || std::iter::successors(Some(&future), |stage| stage.parts.first());
        let verb = stages().find_map(|stage| match &stage.shape {
            Shape::Built(library, role, Some(span)) if role.runs() => {
                Some((*library, *role, span.clone()))
            }
            _ => None,
        });
        let (Some((library, role, span)), Shape::Built(..) | Shape::Either) = (verb, &future.shape)
        else {
            return future;
        };
        let connection =
            match stages().find(|stage| matches!(stage.shape, Shape::Built(_, Role::Session, _))) {
                Some(stage) => self.connection_in(stage.parts.last().unwrap_or(stage), &span),
                None => Connection {
                    provider: self.reader.providers.first_of(library),
                    kind: ConnectionKind::Pool,
                },
            };
        self.run(role, future.clone(), connection, row_of(library, &future), &span)
    }

    fn run(
        &mut self,
        role: Role,
        statement: Value,
        connection: Connection,
        row: Type,
        span: &Span,
    ) -> Value {
        let stages = std::iter::successors(Some(&statement), |stage| stage.parts.first());
        let mappings =
            stages.filter(|stage| matches!(stage.shape, Shape::Built(_, Role::MapRows, _)));
        let mappings: Vec<_> = mappings.filter_map(|stage| stage.parts.last().cloned()).collect();
        let position = self.log.add(Action::Run(statement, connection), span, self.flow.decision());
        let origin = position.map(Root::Row).map(Origin::at).unwrap_or_default();
        let presence = origin.field(&PRESENCE.into()).sources();
        let mut row = match row {
            Type::Exact(ty) => typed(&Value::plain(origin), &ty),
            other => Value::plain(origin).with_type(other),
        };
        for mapping in mappings.iter().rev() {
            let mapped = self.call_value(mapping, std::slice::from_ref(&row), span);
            row = mapped.map_or_else(|| Value::computed(row.sources()), |mapped| inside(&mapped));
        }
        match role {
            Role::FetchOne => Value::wrapped(presence, row),
            Role::FetchOptional | Role::FetchAll => Value::present(Value::wrapped(presence, row)),
            _ => Value::present(Value::unknown()),
        }
    }

    fn connect(&mut self, role: Role, from: &Value, closure: &Value, span: &Span) -> Value {
        let mut connection = self.connection_in(from, span);
        connection.kind = match (role, connection.kind) {
            (Role::Pool, _) => ConnectionKind::Pool,
            (Role::Acquire, same) => same,
            (_, ConnectionKind::Pool) => {
                self.log.add(Action::Begin, span, Sources::default());
                ConnectionKind::OwnTransaction
            }
            (_, nested) => nested,
        };
        let connection = Value::of(Shape::Connection(connection), Vec::new());
        if role != Role::Transaction {
            return connection;
        }
        self.call_value(closure, &[connection], span).unwrap_or_else(|| {
            self.log.lose(span, "this runs a function that is only known at run time");
            Value::unknown()
        })
    }

    fn connection_in(&mut self, value: &Value, span: &Span) -> Connection {
        let found = self
            .reader
            .connection(value)
            .or_else(|| self.reader.connection(&inside(value)))
            .or_else(|| {
                let target = self.dereferenced(value, span)?;
                self.reader.connection(&target)
            });
        found.unwrap_or(Connection { provider: None, kind: ConnectionKind::Unknown })
    }
}

/// The type of the rows of a statement, which is the library's own unless it has been named.
fn row_of(library: LibraryId, statement: &Value) -> Type {
    match (&statement.shape, &statement.ty) {
        (Shape::Built(..) | Shape::Table(..) | Shape::Either, Type::Exact(_)) => {
            statement.ty.clone()
        }
        _ => Type::MadeBy(Path::root(LIBRARIES[library].name(), None).child("Row")),
    }
}

fn column_of(row: &Value, name: &Value, call: &Call<'_>) -> Value {
    let column =
        name.text().map_or_else(|| Value::computed(row.sources()), |name| row.field(&name.into()));
    call.types.first().map_or(column.clone(), |ty| typed(&column, ty))
}
