//! Prints the model for people.

use std::fmt;

use super::{Chain, Model};

impl fmt::Display for Model {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut sections: Vec<_> = self.notes.iter().map(|note| format!("{note}\n")).collect();
        sections.extend(self.chains.iter().map(chain));
        if !self.batches.is_empty() {
            let rows = self
                .batches
                .iter()
                .map(|it| format!("  {} -> {}, on queue {}\n", it.element, it.batch, it.queue));
            sections.push(format!("batch mappings\n{}", rows.collect::<String>()));
        }
        for route in &self.routes {
            let rows: String =
                route.messages.iter().map(|message| format!("  {message}\n")).collect();
            sections.push(format!("route {}\n{rows}", route.name));
        }
        if sections.is_empty() {
            sections.push(
                "There are no handlers. `wolverine describe NAME` says why a type is not one.\n"
                    .into(),
            );
        }
        formatter.write_str(&sections.join("\n"))
    }
}

fn chain(chain: &Chain) -> String {
    let when = |cfg: &Option<String>| {
        cfg.as_ref().map(|cfg| format!("  #[cfg({cfg})]")).unwrap_or_default()
    };
    let row =
        |heading: &str, text: &str| format!("  {heading:<14}{text}").trim_end().to_owned() + "\n";
    let places = chain.places.iter().map(|place| row("queue", place));
    let frames = chain.frames.iter().map(|frame| {
        let target = frame.call.as_ref().or(frame.provider.as_ref()).map_or("", String::as_str);
        let remark =
            if frame.remark.is_empty() { String::new() } else { format!(" ({})", frame.remark) };
        row(frame.phase, &format!("{target}{remark}{}", when(&frame.cfg)))
    });
    format!(
        "chain {}: {}{}\n{}",
        chain.name,
        chain.message,
        when(&chain.cfg),
        places.chain(frames).collect::<String>()
    )
}
