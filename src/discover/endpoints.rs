//! Gives each endpoint a chain, checks the routes as axum would, and knows axum's types.

use std::collections::BTreeSet;
use std::fmt;

use super::chains::Outline;
use super::model::{Endpoint, Hub, Kind, Model, Role, Steps};
use crate::cfg::Cfg;
use crate::diagnostic::Diagnostic;
use crate::diagnostic::errors::{DUPLICATE_NAME, INVALID_ROUTE};
use crate::ident::{snake, unique};
use crate::index::ty::{OPTION, Ty};

/// axum's router panics past 25.
const PARAMETER_LIMIT: usize = 16;
const ROUTE_LIMIT: usize = 1000;
/// A chain's name is a file's.
const NAME_LIMIT: usize = 100;

/// One for each endpoint, in the order of the routes, with a name that none of `others` has.
pub(super) fn outlines(steps: &Steps, others: &[Outline]) -> Vec<Outline> {
    let endpoints = steps.iter_enumerated().filter_map(|(id, step)| match &step.role {
        Role::Endpoint(endpoint) => Some((endpoint, id)),
        _ => None,
    });
    let mut endpoints: Vec<_> = endpoints.collect();
    endpoints.sort_by_key(|&(endpoint, id)| (&endpoint.route, endpoint.method, id));
    let mut names: BTreeSet<_> = others.iter().map(|other| other.name.clone()).collect();
    let outlines = endpoints.into_iter().map(|(endpoint, step)| {
        let words: String =
            endpoint.route.chars().filter(char::is_ascii).take(NAME_LIMIT).collect();
        let name =
            unique(&snake(&format!("{} {words}", endpoint.method)), |name| names.contains(name));
        names.insert(name.clone());
        let handlers = vec![(step, steps[step].cfg.clone())];
        Outline { name, message: None, kind: Kind::Http(endpoint.clone()), handlers }
    });
    outlines.collect()
}

pub(super) fn check_routes(model: &Model) -> Vec<Diagnostic> {
    let always = Cfg::ALWAYS;
    let of_hubs: Vec<_> = model.hubs().flat_map(|(_, hub)| hub.endpoints()).collect();
    let of_chains = model.chains.iter().filter_map(|chain| Some((chain.endpoint()?, &chain.cfg)));
    let mut errors = Vec::new();
    let mut sound: Vec<(&Endpoint, &Cfg, Vec<String>)> = Vec::new();
    for (endpoint, cfg) in of_hubs.iter().map(|endpoint| (endpoint, &always)).chain(of_chains) {
        let own = spellings(&endpoint.route);
        let mut rivals = sound.iter().filter(|(_, other, _)| other.overlaps(cfg));
        let clash = || rivals.find_map(|(other, _, theirs)| endpoint.clash(&own, other, theirs));
        match endpoint.flaw().or_else(clash) {
            Some(error) => errors.push(error),
            None => sound.push((endpoint, cfg, own)),
        }
    }
    errors
}

impl Hub {
    fn endpoints(&self) -> [Endpoint; 2] {
        [("get", ""), ("post", "/negotiate")].map(|(method, end)| Endpoint {
            method,
            route: format!("{}{end}", self.path.text),
            span: self.path.span.clone(),
        })
    }
}

impl Endpoint {
    /// The names of the route's parameters, in their order.
    pub(crate) fn parameters(&self) -> Vec<String> {
        let bare = self.route.replace("{{", "");
        let names = bare.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
        names.map(|name| name.trim_start_matches('*').to_owned()).collect()
    }

    fn flaw(&self) -> Option<Diagnostic> {
        let route = &self.route;
        let parameters = self.parameters();
        let why = if !route.starts_with('/') {
            "it does not start with `/`".into()
        } else if route.len() > ROUTE_LIMIT || route.matches('{').count() > PARAMETER_LIMIT {
            format!(
                "it is longer than {ROUTE_LIMIT} bytes, or has more than {PARAMETER_LIMIT} parameters"
            )
        } else if route
            .contains(|it: char| it.is_control() || it.is_whitespace() || "?#".contains(it))
        {
            "no request's path has a space, a `?` or a `#` in it".into()
        } else if route.split('/').any(|segment| segment.starts_with([':', '*'])) {
            "a parameter is written `{name}`, and the rest of the path `{*name}`".into()
        } else if parameters.iter().collect::<BTreeSet<_>>().len() < parameters.len() {
            "two of its parameters have one name".into()
        } else {
            matchit::Router::new().insert(route, ()).err()?.to_string()
        };
        Some(INVALID_ROUTE.at(&self.span, "this is not a route").label(why))
    }

    fn clash(&self, own: &[String], other: &Self, theirs: &[String]) -> Option<Diagnostic> {
        let mut pairs = own.iter().flat_map(|own| theirs.iter().map(move |theirs| (own, theirs)));
        let help = pairs.find_map(|(own, theirs)| {
            if own == theirs {
                return (self.method == other.method)
                    .then_some("remove one, or give it another route");
            }
            // Routes that part ahead of their first parameters cannot meet, and most do.
            let [a, b] = [own, theirs].map(|route| route.split('{').next().unwrap_or_default());
            if !a.starts_with(b) && !b.starts_with(a) {
                return None;
            }
            let mut router = matchit::Router::new();
            router.insert(theirs, ()).and_then(|()| router.insert(own, ())).err()?;
            Some("give their parameters the same names if their methods differ, or else change one route")
        })?;
        let error = DUPLICATE_NAME.at(&self.span, format!("`{self}` clashes with `{other}`"));
        Some(error.related(&other.span, "a request could be for this one too").help(help))
    }
}

/// The route as written, and as clients percent-encode it: most in upper case, and curl in lower.
/// axum compares a request's path without decoding it.
pub(crate) fn spellings(route: &str) -> Vec<String> {
    let encoded = |escape: fn(u8) -> String| {
        let mut text = String::new();
        let mut characters = route.chars().peekable();
        while let Some(character) = characters.next() {
            let is_literal_brace =
                "{}".contains(character) && characters.next_if_eq(&character).is_some();
            if character == '{' && !is_literal_brace {
                text.push('{');
                text.extend(std::iter::from_fn(|| characters.next_if(|next| *next != '}')));
                text.extend(characters.next());
            } else if is_literal_brace || !character.is_ascii() || "\"<>^`".contains(character) {
                text.extend(character.to_string().bytes().map(escape));
            } else {
                text.push(character);
            }
        }
        text
    };
    let upper = encoded(|byte| format!("%{byte:02X}"));
    let lower = encoded(|byte| format!("%{byte:02x}"));
    let mut all = vec![route.to_owned(), upper, lower];
    all.dedup();
    all
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.method.to_uppercase(), self.route)
    }
}

/// The name of a type of axum's or of `http`'s, which each export most of theirs under several paths.
pub(crate) fn axum_name(ty: &Ty) -> Option<&str> {
    let path = ty.path().filter(|path| path.krate.is_none())?;
    matches!(&*path.segments[0], "axum" | "axum_core" | "axum_extra" | "http").then(|| path.name())
}

/// The `T` of an extractor that derefs to it.
pub(crate) fn extracted(ty: &Ty) -> Option<&Ty> {
    let wraps = matches!(axum_name(ty)?, "Extension" | "Form" | "Json" | "Path" | "Query");
    ty.parts().first().filter(|_| wraps)
}

/// The `T` of `Json<T>` or `Form<T>`, which is to an endpoint what a message is to a handler.
pub(crate) fn body_of(ty: &Ty) -> Option<&Ty> {
    extracted(ty).filter(|_| matches!(axum_name(ty), Some("Form" | "Json")))
}

/// What `Option<T>` or `Result<T, T::Rejection>` tries to extract, or else the type itself.
pub(crate) fn tried(ty: &Ty) -> &Ty {
    ty.inside(OPTION).or(ty.inside("std::result::Result")).unwrap_or(ty)
}
