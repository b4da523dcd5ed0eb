//! Puts the text of a statement together from its pieces.
//!
//! A piece that is not known becomes a name that starts with [`HOLE`], and a parameter of a
//! `QueryBuilder` one that starts with [`BOUND`]. Both end with an index into the parameters.

use super::{FORM_LIMIT, parameter};
use crate::effects::library::Role;
use crate::effects::value::{Origin, Shape, TEXT_LIMIT, Value};

pub(super) const HOLE: &str = "wolverine_hole_";
pub(super) const BOUND: &str = "wolverine_bound_";

#[derive(Clone, Default)]
pub(super) struct Text {
    pub(super) sql: String,
    pub(super) parameters: Vec<Origin>,
}

impl Text {
    fn mark(&mut self, prefix: &str, value: &Value) {
        self.sql += &format!("{prefix}{}", self.parameters.len());
        self.parameters.push(parameter(value));
    }
}

/// One for each way that the branches of the code can put it together.
pub(super) fn texts(stages: &[&Value]) -> Vec<Text> {
    let mut start = Text::default();
    for stage in stages {
        let bound = match stage.shape {
            Shape::Built(_, Role::Sql | Role::Bind, _) => stage.parts.get(1..),
            Shape::Built(_, Role::BindAll, _) => {
                stage.parts.get(1).filter(|it| it.shape == Shape::List).map(|it| &it.parts[..])
            }
            _ => None,
        };
        start.parameters.extend(bound.unwrap_or_default().iter().map(parameter));
    }

    let mut texts = vec![start];
    for stage in stages {
        let last = stage.parts.last().unwrap_or(stage);
        match stage.shape {
            Shape::Built(_, Role::Sql, _) => {
                append(&mut texts, stage.parts.first().unwrap_or(last))
            }
            Shape::Built(_, Role::Push, _) => append(&mut texts, last),
            Shape::Built(_, role @ (Role::PushBind | Role::PushValues), _) => {
                for text in &mut texts {
                    text.sql += if role == Role::PushValues { " values (" } else { " (" };
                    text.mark(BOUND, last);
                    text.sql += ") ";
                }
            }
            Shape::Built(_, Role::PushUnknown, _) => append(&mut texts, &Value::unknown()),
            Shape::Built(..) => {}
            _ => append(&mut texts, stage),
        }
    }
    texts
}

fn append(texts: &mut Vec<Text>, piece: &Value) {
    match (&piece.shape, piece.text()) {
        (_, Some(fixed)) if texts.iter().all(|text| text.sql.len() + fixed.len() <= TEXT_LIMIT) => {
            texts.iter_mut().for_each(|text| text.sql += fixed);
        }
        (Shape::Concat, _) => piece.parts.iter().for_each(|part| append(texts, part)),
        (Shape::Either, _) if texts.len() * piece.parts.len() <= FORM_LIMIT => {
            let before = std::mem::take(texts);
            for part in &piece.parts {
                let mut each = before.clone();
                append(&mut each, part);
                texts.append(&mut each);
            }
        }
        _ => texts.iter_mut().for_each(|text| text.mark(HOLE, piece)),
    }
}
