//! Finds where JSON that one version writes would not come back the same in another.

mod objects;
mod overlap;
mod variants;

use std::collections::HashSet;

use super::is_below;
use super::problem::{Finding, Problem};
use crate::cfg::Cfg;
use crate::index::Fork;
use crate::json::{Format, Graph, Json, NodeId};
use crate::source::Span;

/// How deep two types are followed. It bounds the length of a path.
const DEPTH_LIMIT: usize = 2000;
/// How many parts of one stored type are compared. Enums inside enums multiply them.
const STEP_LIMIT: usize = 1_000_000;

/// A problem that a version has with its own JSON: the writer's node, the path within it, the problem,
/// and the fingerprint of the reader if that matters.
pub(super) type Flaw = (NodeId, String, Problem, String);
/// A writer's node, a reader's node, whether it is buffered, the builds, and its [`Comparison::scope`].
type Pair = (NodeId, NodeId, bool, Cfg, String);

pub(super) struct Comparison<'g> {
    writer: &'g Graph,
    reader: &'g Graph,
    /// These are no change. `None` while they are being collected.
    known_flaws: Option<HashSet<Flaw>>,
    flaws: Vec<Flaw>,
    /// The paths in the current stored type at which the config accepts changes.
    accepted: Vec<String>,
    /// The pairs that have been tried for a variant of an untagged enum, and do not fit.
    misfits: HashSet<(NodeId, NodeId, Cfg)>,
    findings: Vec<Finding>,
    /// The pairs that fit, and those that the current stored type has led to.
    seen: HashSet<Pair>,
    /// The latter, in their order.
    journal: Vec<Pair>,
    steps: usize,
}

/// Where in a stored value a comparison stands.
#[derive(Clone)]
pub(super) struct Place {
    path: String,
    writer_span: Span,
    reader_span: Span,
    /// The writer's innermost node, and the length that the path had there.
    anchor: (NodeId, usize),
    /// Whether serde reads from its own buffer, as under `flatten`, and not from the text.
    is_buffered: bool,
    assumed: Cfg,
    depth: usize,
}

impl Place {
    pub(super) fn root(writer: NodeId, spans: [&Span; 2], assumed: Cfg) -> Self {
        let [writer_span, reader_span] = spans.map(Span::clone);
        Self {
            path: String::new(),
            writer_span,
            reader_span,
            anchor: (writer, 0),
            is_buffered: false,
            assumed,
            depth: 0,
        }
    }

    fn then(&self, step: &str) -> Self {
        Self { path: format!("{}{step}", self.path), ..self.clone() }
    }

    fn at(self, writer: Option<&Span>, reader: Option<&Span>) -> Self {
        let writer_span = writer.cloned().unwrap_or(self.writer_span);
        Self { writer_span, reader_span: reader.cloned().unwrap_or(self.reader_span), ..self }
    }

    fn buffered(self, is_buffered: bool) -> Self {
        Self { is_buffered: self.is_buffered || is_buffered, ..self }
    }
}

impl<'g> Comparison<'g> {
    /// `own` has what the writing version writes, and what it reads that as.
    pub(super) fn new(
        writer: &'g Graph,
        reader: &'g Graph,
        own: impl Iterator<Item = (NodeId, Place)>,
    ) -> Self {
        let mut with_itself = Self::between(writer, writer, None);
        for (read, place) in own {
            with_itself.steps = 0;
            with_itself.compare(place.anchor.0, read, &place);
        }
        Self::between(writer, reader, Some(with_itself.flaws.into_iter().collect()))
    }

    fn between(writer: &'g Graph, reader: &'g Graph, known_flaws: Option<HashSet<Flaw>>) -> Self {
        Self {
            writer,
            reader,
            known_flaws,
            flaws: Vec::new(),
            accepted: Vec::new(),
            misfits: HashSet::new(),
            findings: Vec::new(),
            seen: HashSet::new(),
            journal: Vec::new(),
            steps: 0,
        }
    }

    /// What goes wrong if `read` gets the JSON of the node that `place` starts at.
    pub(super) fn findings(
        &mut self,
        read: NodeId,
        place: &Place,
        accepted: Vec<String>,
    ) -> Vec<Finding> {
        self.accepted = accepted;
        self.steps = 0;
        self.compare(place.anchor.0, read, place);
        // Each stored type that leads to a problem has to be told of it.
        if self.has_problem_since(0) {
            self.forget_since(0);
        }
        self.journal.clear();
        std::mem::take(&mut self.findings)
    }

    fn compare(&mut self, writer: NodeId, reader: NodeId, place: &Place) {
        if place.depth > DEPTH_LIMIT {
            return self.note("it is nested too deeply", place);
        }
        if self.is_exhausted(place) {
            return;
        }
        let deeper = |assumed: &Cfg| Place {
            assumed: assumed.clone(),
            depth: place.depth + 1,
            ..place.clone()
        };
        let explore = || {
            Fork::explore(&place.assumed, |assumed| self.unwrap(writer, reader, deeper(assumed)))
        };
        if stacker::maybe_grow(256 << 10, 8 << 20, explore).is_none() {
            self.note("it depends on too many conditions", place);
        }
    }

    /// Whether the pair fits. If it does not, nothing is reported.
    fn try_compare(&mut self, writer: NodeId, reader: NodeId, place: &Place) -> bool {
        let pair = (writer, reader, place.assumed.clone());
        if self.misfits.contains(&pair) {
            return false;
        }
        let (findings, journal, flaws) =
            (self.findings.len(), self.journal.len(), self.flaws.len());
        self.compare(writer, reader, place);
        let fits = !self.has_problem_since(findings);
        if !fits {
            self.findings.truncate(findings);
            self.flaws.truncate(flaws);
            self.forget_since(journal);
            self.misfits.insert(pair);
        }
        fits
    }

    /// Counts one step.
    fn is_exhausted(&mut self, place: &Place) -> bool {
        self.steps += 1;
        if self.steps > STEP_LIMIT && self.findings.last().is_none_or(|last| !last.path.is_empty())
        {
            self.note("it has too many forms", &Place { path: String::new(), ..place.clone() });
        }
        self.steps > STEP_LIMIT
    }

    /// A pair is compared once for all its places, but for those on the way to an accepted path, and
    /// those below one. So what is accepted in one place is still reported in another.
    fn scope(&self, path: &str) -> String {
        let own = self.accepted.iter().find_map(|entry| match is_below(path, entry) {
            true => Some(entry.as_str()),
            false => is_below(entry, path).then_some(path),
        });
        own.unwrap_or_default().to_owned()
    }

    fn unwrap(&mut self, writer: NodeId, reader: NodeId, mut place: Place) -> Result<(), Fork> {
        let writers = self.writer.wrappers(writer, &place.assumed)?;
        let readers = self.reader.wrappers(reader, &place.assumed)?;
        let (writer, reader) = (writers[writers.len() - 1], readers[readers.len() - 1]);
        for node in readers.iter().map(|&id| &self.reader[id]).filter(|it| it.span.is_some()) {
            let name = node.ty.as_ref().and_then(|ty| ty.path()).map(|path| path.name());
            let mut others = writers.iter().map(|&id| &self.writer[id]);
            let same = others
                .find(|it| it.ty.as_ref().and_then(|ty| ty.path()).map(|it| it.name()) == name);
            // The change is inside this type, and not where it is used.
            if let Some(same) = same.filter(|_| !matches!(node.json, Json::Opaque(_))) {
                place = place.at(same.span.as_ref(), node.span.as_ref());
            }
        }
        let validates = |graph: &Graph, ids: &[NodeId]| {
            ids.iter().any(|&id| matches!(graph[id].json, Json::Validated(_)))
        };
        if validates(self.reader, &readers) && !validates(self.writer, &writers) {
            self.note("only one version has a `try_from`, which may refuse a value", &place);
        }
        let pair =
            (writer, reader, place.is_buffered, place.assumed.clone(), self.scope(&place.path));
        if !self.seen.insert(pair.clone()) {
            return Ok(());
        }
        self.journal.push(pair.clone());
        place.anchor = (writer, place.path.len());
        let mismatch = self.mismatch(writer, reader, &place);
        // A mismatch is reported wherever it stands, and a fork is tried again.
        if !matches!(mismatch, Ok(None)) {
            self.seen.remove(&pair);
        }
        if let Some(problem) = mismatch? {
            self.report_with(problem, Some(reader), &place);
        }
        Ok(())
    }

    /// Compares what is inside two nodes, or else says why they do not fit as a whole.
    fn mismatch(
        &mut self,
        writer: NodeId,
        reader: NodeId,
        place: &Place,
    ) -> Result<Option<Problem>, Fork> {
        let (written, read) = (&self.writer[writer].json, &self.reader[reader].json);
        let (from, to) = (title(self.writer, writer), title(self.reader, reader));
        let element = || place.then("[]");
        match (written, read) {
            (Json::Integer(a), Json::Any) if a.bits == 128 => {
                return Ok(Some(Problem::Lossy { from, to }));
            }
            (_, Json::Any)
            | (Json::Null, Json::Null | Json::Optional(_))
            | (Json::Bool, Json::Bool) => {}
            (Json::Optional(written), Json::Optional(read)) => {
                let written = self.writer.without_option(*written, &place.assumed)?;
                self.compare(written, *read, place);
            }
            (Json::Opaque(a), Json::Opaque(b)) if a.path == b.path => self.note(&b.why, place),
            (Json::Untagged(variants), _) => self.untagged_writer(variants, reader, place)?,
            (_, Json::Optional(read)) if !matches!(written, Json::Any) => {
                self.compare(writer, *read, place)
            }
            (_, Json::Opaque(opaque)) | (Json::Opaque(opaque), _)
                if !matches!(read, Json::Untagged(_)) =>
            {
                self.note(&opaque.why, place);
                return Ok(Some(Problem::Unknowable { from, to }));
            }
            (_, Json::Untagged(variants))
                if self.take_by_any(writer, variants.iter().enumerate(), variants, place) => {}
            (Json::Optional(_) | Json::Any, _) => return Ok(Some(Problem::Narrowed { from, to })),

            (Json::Integer(_), Json::Integer(read)) if read.bits == 128 && place.is_buffered => {
                return Ok(Some(Problem::Buffered { what: "an integer of 128 bits" }));
            }
            (Json::Integer(a), Json::Integer(b)) if a.is_within(*b) => {}
            (Json::Integer(a), Json::Float(bits)) if a.bits * 2 <= u32::from(*bits) => {}
            (Json::Integer(a), Json::Text(b)) if b.is_decimal() && a.bits <= 64 => {}
            (Json::Float(a), Json::Float(b)) if a <= b => {}
            (Json::Text(a), Json::Text(b)) if a.is_within(*b) => {}
            (Json::Library(a), Json::Library(b) | Json::Text(b)) if a == b => {}
            (Json::Text(a), Json::Text(b))
                if a.standard == "date-time" && b.is_within(*a) && a.standard == b.standard =>
            {
                return Ok(Some(Problem::Lossy { from, to }));
            }
            (Json::Integer(_) | Json::Float(_), Json::Text(b)) if b.is_decimal() => {
                return Ok(Some(Problem::Lossy { from, to }));
            }
            (Json::Integer(_) | Json::Float(_), Json::Float(_)) => {
                return Ok(Some(Problem::Lossy { from, to }));
            }
            (Json::Integer(_) | Json::Float(_), Json::Integer(_)) => {
                return Ok(Some(Problem::Narrowed { from, to }));
            }
            (Json::Text(a), Json::Text(b)) if b.is_within(*a) => {
                return Ok(Some(Problem::Narrowed { from, to }));
            }

            (Json::List { item, is_set }, Json::List { item: read, is_set: reads_set }) => {
                self.compare(*item, *read, &element());
                return Ok((*reads_set && !is_set).then_some(Problem::Lossy { from, to }));
            }
            (Json::Tuple { items, .. }, Json::List { item: read, is_set: false }) => {
                items.iter().for_each(|&item| self.compare(item, *read, &element()));
            }
            (Json::Tuple { items, .. }, Json::Tuple { items: read, required })
                if (*required..=read.len()).contains(&items.len()) =>
            {
                for (position, (&item, &read)) in items.iter().zip(read).enumerate() {
                    self.compare(item, read, &place.then(&format!("[{position}]")));
                }
            }
            (Json::Map { key, value }, Json::Map { key: read_key, value: read_value }) => {
                self.compare(*value, *read_value, &place.then(".*"));
                return self.keys(*key, *read_key, place);
            }

            (Json::Enum(a), Json::Enum(b)) if a.tagging != b.tagging => {
                return Ok(Some(Problem::Retagged { from, to }));
            }
            (Json::Enum(_), Json::Untagged(_)) => return Ok(Some(Problem::Retagged { from, to })),
            (Json::Enum(words), Json::Text(Format::ANY)) if variants::are_words(words) => {}
            _ if self.are_objects(writer, reader, &place.assumed)? => {
                self.whole_objects(writer, reader, place)?
            }
            (Json::Enum(a), Json::Enum(b)) => self.tagged(a, b, place),
            _ => return Ok(Some(Problem::Changed { from, to })),
        }
        Ok(None)
    }

    /// Every key is written as a string, whatever its type.
    fn keys(
        &mut self,
        writer: NodeId,
        reader: NodeId,
        place: &Place,
    ) -> Result<Option<Problem>, Fork> {
        let written = &self.writer[self.writer.unwrapped(writer, &place.assumed)?].json;
        match &self.reader[self.reader.unwrapped(reader, &place.assumed)?].json {
            Json::Text(Format::ANY) => {}
            Json::Untagged(_) if matches!(written, Json::Integer(_) | Json::Bool) => {
                return Ok(Some(Problem::Buffered { what: "keys that are not strings" }));
            }
            Json::Integer(_) | Json::Float(_) | Json::Bool if place.is_buffered => {
                return Ok(Some(Problem::Buffered { what: "keys that are not strings" }));
            }
            _ => self.compare(writer, reader, &place.then("(keys)")),
        }
        Ok(None)
    }

    fn note(&mut self, why: &str, place: &Place) {
        self.report(Problem::NotChecked { why: why.to_owned() }, place);
    }

    fn report(&mut self, problem: Problem, place: &Place) {
        self.report_with(problem, None, place);
    }

    /// If the writer has the same problem with the same `reader` in its own version, nothing has changed.
    fn report_with(&mut self, problem: Problem, reader: Option<NodeId>, place: &Place) {
        if !problem.is_note() {
            let (anchor, start) = place.anchor;
            let nameless = match &problem {
                Problem::Shadowed { .. } => Problem::Shadowed { by: String::new() },
                other => other.clone(),
            };
            let fingerprint = reader.map(|id| self.reader.fingerprint(id)).unwrap_or_default();
            let flaw = (anchor, place.path[start..].to_owned(), nameless, fingerprint);
            match &self.known_flaws {
                Some(known) if known.contains(&flaw) => return,
                Some(_) => {}
                None => self.flaws.push(flaw),
            }
        }
        self.report_always(problem, place);
    }

    fn report_always(&mut self, problem: Problem, place: &Place) {
        let Place { path, writer_span, reader_span, .. } = place.clone();
        self.findings.push(Finding { path, writer_span, reader_span, problem });
    }

    fn has_problem_since(&self, start: usize) -> bool {
        self.findings[start..].iter().any(|finding| !finding.problem.is_note())
    }

    fn forget_since(&mut self, start: usize) {
        for pair in self.journal.drain(start..) {
            self.seen.remove(&pair);
        }
    }
}

/// A phrase for what a node is.
fn title(graph: &Graph, id: NodeId) -> String {
    let node = &graph[id];
    match (&node.json, &node.ty) {
        (Json::Opaque(opaque), _) => format!("`{}`", opaque.path),
        (Json::Library(format), _) => format!("`{}` in numbers", format.name),
        (Json::Enum(it), _) => variants::title(&it.tagging),
        (Json::Untagged(_), _) => "an untagged enum".into(),
        (_, Some(ty)) if node.span.is_none() => format!("`{ty:#}`"),
        (Json::Tuple { items, .. }, _) => format!("an array of {}", items.len()),
        (Json::Null, _) => "`null`".into(),
        _ => "an object".into(),
    }
}
