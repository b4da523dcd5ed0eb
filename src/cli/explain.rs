//! `wolverine explain`.

use super::console::{Console, Status};
use crate::diagnostic::{Code, closest, errors};
use crate::{Error, compat, lint};

pub(super) fn run(code: Option<&str>, console: &mut Console) -> Result<Status, Error> {
    let all: Vec<&Code> = errors::ALL
        .iter()
        .copied()
        .chain(lint::ALL.iter().map(|it| &it.code))
        .chain(compat::codes::ALL.iter().copied())
        .collect();
    let Some(typed) = code else {
        for Code { name, level, explanation } in all {
            let summary = explanation.split("\n\n").next().unwrap_or_default().replace('\n', " ");
            console.print(&format!("{name:<23}{:<9}{summary}\n", level.name()));
        }
        return Ok(Status::Fine);
    };
    let Some(Code { name, level, explanation }) =
        all.iter().find(|it| it.name == typed.replace('_', "-"))
    else {
        let names: Vec<_> = all.iter().map(|it| it.name).collect();
        let help = closest(typed, &names)
            .map_or("`wolverine explain` lists them".into(), |it| format!("did you mean `{it}`?"));
        return Err(Error::usage(format!("there is no code `{typed}`; {help}")));
    };
    console.print(&format!("{}[{name}]\n\n{explanation}\n", level.name()));
    Ok(Status::Fine)
}
