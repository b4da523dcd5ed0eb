//! The rule behind `unsequenced-batch`: its whole truth table, and that it is true of the runtime.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::Value;

use crate::project::Project;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Declares {
    Nothing,
    ReadOnly,
    Sensor,
    Alarm,
}

const DECLARATIONS: [Declares; 4] =
    [Declares::Nothing, Declares::ReadOnly, Declares::Sensor, Declares::Alarm];

impl Declares {
    fn attribute(self) -> String {
        match self {
            Self::Nothing => String::new(),
            Self::ReadOnly => "#[wolverine::read_only]".into(),
            entity => format!("#[wolverine::writes(crate::{entity:?})]"),
        }
    }

    fn is_entity(self) -> bool {
        matches!(self, Self::Sensor | Self::Alarm)
    }
}

/// The first half of the rule, for a batch and another chain.
fn are_rivals(batch: Declares, other: Declares, same_message: bool) -> bool {
    let both_declare = batch.is_entity() && other.is_entity();
    ![batch, other].contains(&Declares::ReadOnly)
        && if both_declare { batch == other } else { same_message }
}

const ORDERS: [&str; 3] = ["", "sequential = true", "partition_by = 'key'"];
const PRELUDE: &str = "mod generated; pub struct Sensor; pub struct Alarm;\n";
const DERIVE: &str = "#[derive(Clone, serde::Serialize, serde::Deserialize)]";

/// One row of the table: a batch, another chain, and where they run.
#[derive(Debug)]
struct Row {
    batch: Declares,
    other: Declares,
    same_message: bool,
    same_queue: bool,
    same_key_type: bool,
    order: &'static str,
    durable: bool,
}

impl Row {
    fn all() -> Vec<Self> {
        let flags = (0..16).map(|bits| [1, 2, 4, 8].map(|bit| bits & bit != 0));
        let pairs =
            DECLARATIONS.into_iter().flat_map(|batch| DECLARATIONS.map(|other| (batch, other)));
        let rows = pairs.flat_map(|pair| ORDERS.map(|order| (pair, order))).flat_map(
            |((batch, other), order)| {
                flags.clone().map(move |[same_message, same_queue, same_key_type, durable]| Self {
                    batch,
                    other,
                    same_message,
                    same_queue,
                    same_key_type,
                    order,
                    durable,
                })
            },
        );
        rows.filter(|row| row.same_key_type || !row.same_message).collect()
    }

    /// One line of source, and its part of the config.
    fn write(&self, n: usize) -> (String, String) {
        let key = if self.same_key_type { "u32" } else { "String" };
        let other = if self.same_message { "A" } else { "B" };
        let source = format!(
            "{DERIVE} pub struct A{n} {{ pub key: u32 }} {DERIVE} pub struct B{n} {{ pub key: {key} }} pub mod r{n}_handler {{ \
             {} pub fn handle_batch(_: &[crate::A{n}]) {{}} {} pub fn handle(_: &crate::{other}{n}) {{}} }}\n",
            self.batch.attribute(),
            self.other.attribute(),
        );
        let queue = |name: &str, messages: &str| {
            format!(
                "[queue.{name}{n}]\nmessages = [{messages}]\ndurable = {}\n{}\n",
                self.durable, self.order
            )
        };
        let listed = format!("'{other}{n}'");
        let pinned = if self.same_queue { "q" } else { "own" };
        let own = if self.same_queue { String::new() } else { queue("own", "") };
        let config = format!("{}{own}[batch.A{n}]\nqueue = '{pinned}{n}'\n", queue("q", &listed));
        (
            source
                .replace("crate::Sensor", &format!("crate::S{n}"))
                .replace("crate::Alarm", &format!("crate::L{n}"))
                .replace('\n', &format!(" pub struct S{n}; pub struct L{n};\n")),
            config,
        )
    }

    fn is_hazard(&self, multi_node: bool) -> bool {
        let takes_turns = !self.order.is_empty() && (self.durable || !multi_node);
        let keys_agree = self.same_key_type || !self.order.starts_with("partition");
        let with_other = are_rivals(self.batch, self.other, self.same_message)
            && !(takes_turns && self.same_queue && keys_agree);
        with_other || (self.batch.is_entity() && !takes_turns)
    }
}

fn warnings(project: &Project) -> Vec<Value> {
    let found = project.wolverine("codegen --format json").succeeds().json_lines();
    assert!(found.iter().all(|it| it["code"] == "unsequenced-batch"), "{found:#?}");
    found
}

#[test]
fn the_truth_table() {
    let rows = Row::all();
    let (source, config): (String, String) =
        rows.iter().enumerate().map(|(n, row)| row.write(n)).unzip();
    let project = Project::new(&format!(
        "{PRELUDE}{source}//- wolverine.toml\n[app]\nstore = 'sqlite'\n[profile.nodes.app]\nmulti_node = true\n{config}"
    ));

    let mut reported = BTreeSet::new();
    for warning in warnings(&project) {
        let row = warning["line"].as_u64().unwrap() as usize - 2;
        let notes = warning["notes"].as_array().unwrap().iter().filter_map(Value::as_str);
        let affected = notes
            .filter_map(|it| it.strip_prefix("this is so in")?.split(';').next())
            .collect::<String>();
        reported.extend(
            [("`default`", false), ("`nodes`", true)]
                .iter()
                .filter(|it| affected.contains(it.0))
                .map(|it| (row, it.1)),
        );
    }
    assert_eq!(rows.len(), 576);
    for (n, row) in rows.iter().enumerate() {
        for multi_node in [false, true] {
            assert_eq!(
                reported.contains(&(n, multi_node)),
                row.is_hazard(multi_node),
                "{row:?}, multi_node = {multi_node}"
            );
        }
    }
}

#[test]
fn by_default_a_batch_follows_its_element_only_onto_an_ordered_queue() {
    let source = format!(
        "{PRELUDE}{DERIVE} pub struct Reading {{ pub key: u32 }} pub mod reading_handler {{
        pub fn handle(_: &crate::Reading) {{}} pub fn handle_all(_: Vec<crate::Reading>) {{}} }}"
    );
    let project = Project::new(&source);
    for (order, queue) in ORDERS.into_iter().zip(["reading_batch", "sensors", "sensors"]) {
        project
            .write("wolverine.toml", format!("[queue.sensors]\nmessages = ['Reading']\n{order}"));
        assert_eq!(project.model()["batches"][0]["queue"], queue);
        assert_eq!(warnings(&project).len(), usize::from(order.is_empty()));
    }
    project.write(
        "wolverine.toml",
        "[queue.reading_batch]\nsequential = true\n[lints]\nunsequenced-batch = 'deny'",
    );
    project.wolverine("codegen").exits(1).says("error[unsequenced-batch]").says("would not help");
}

/// Each handler notes which others are running for the same key. Two nodes share the store.
const RUNNER: &str = r#"
#[derive(Default)]
pub struct Running(std::sync::Mutex<Vec<(u32, u32, u32)>>);
impl Running {
    async fn run(&self, topology: u32, line: u32, mut keys: Vec<u32>) {
        keys.sort();
        keys.dedup();
        {
            let mut running = self.0.lock().unwrap();
            for (_, other, _) in running.iter().filter(|it| it.0 == topology && keys.contains(&it.2)) {
                println!("{} {}", line.min(*other), line.max(*other));
            }
            running.extend(keys.iter().map(|&key| (topology, line, key)));
        }
        tokio::time::sleep(std::time::Duration::from_millis(3)).await;
        let mut running = self.0.lock().unwrap();
        for key in keys {
            let own = running.iter().position(|it| *it == (topology, line, key)).unwrap();
            running.swap_remove(own);
        }
    }
}
#[tokio::main]
async fn main() {
    let (running, mut apps) = (std::sync::Arc::new(Running::default()), Vec::new());
    for _ in 0..2 {
        let options = sqlx::sqlite::SqliteConnectOptions::new().filename("nodes.db").create_if_missing(true);
        let options = options.pragma("journal_mode", "wal").pragma("synchronous", "off").busy_timeout(std::time::Duration::from_secs(60));
        let store = sqlx::SqlitePool::connect_with(options).await.unwrap();
        apps.push(generated::app(generated::Services { store, running: running.clone() }).start().await.unwrap());
    }
    for round in 0..12 {
        let (app, key) = (&apps[round as usize % 2], round % 3);
        SEND
    }
    for app in &apps { app.idle().await }
    for app in &apps { app.shutdown().await.unwrap() }
}
"#;

#[test]
fn what_the_check_calls_sequenced_never_overlaps_at_run_time() {
    let rng = &mut Rng::with_seed(4);
    let mut lines = vec![PRELUDE.to_owned()];
    let mut config =
        "[app]\nstore = 'sqlite'\nmulti_node = true\n[lints]\nunused-queue = 'allow'\n".to_owned();
    let mut send = String::new();
    let mut rivals = BTreeSet::new();
    for t in 0..40 {
        lines.push(format!("pub struct E{t}; {DERIVE} pub struct A{t} {{ pub key: u32 }} {DERIVE} pub struct B{t} {{ pub key: u32 }}\n"));
        let mut chains = Vec::new();
        for (message, is_batch) in [('A', true), ('A', false), ('B', false), ('B', true)] {
            if chains.len() == 3 && rng.bool() {
                break;
            }
            let declares = DECLARATIONS[[0, 1, 2, 2, 2][rng.usize(..5)]];
            let line = lines.len() + 1;
            let (ty, keys) = if is_batch {
                (format!("[crate::{message}{t}]"), "m.iter().map(|m| m.key).collect()")
            } else {
                (format!("crate::{message}{t}"), "vec![m.key]")
            };
            let attribute = declares.attribute().replace("Sensor", &format!("E{t}"));
            lines.push(format!("pub mod l{line}_handler {{ {attribute} pub async fn handle(m: &{ty}, r: &crate::Running) {{ r.run({t}, {line}, {keys}).await }} }}\n"));
            if is_batch {
                let pin = if rng.u8(..5) == 0 { format!("queue = 'y{t}'") } else { String::new() };
                config += &format!(
                    "[batch.{message}{t}]\nsize = {}\nwait = '2ms'\n{pin}\n",
                    rng.u8(1..4)
                );
                rivals.extend(declares.is_entity().then_some((line, line)));
            }
            for &(other_line, other_message, other_is_batch, other) in &chains {
                rivals.extend(
                    ((is_batch || other_is_batch)
                        && are_rivals(declares, other, message == other_message))
                    .then_some((other_line, line)),
                );
            }
            chains.push((line, message, is_batch, declares));
        }
        let lists = if rng.u8(..4) == 0 {
            [format!("'A{t}'"), format!("'B{t}'")]
        } else {
            [format!("'A{t}', 'B{t}'"), String::new()]
        };
        for (queue, list) in ["x", "y"].into_iter().zip(lists) {
            config += &format!(
                "[queue.{queue}{t}]\nmessages = [{list}]\ndurable = {}\n{}\n",
                rng.u8(..5) > 0,
                ORDERS[[0, 1, 2, 2, 2][rng.usize(..5)]]
            );
        }
        send += &format!(
            "app.publish(A{t} {{ key }}).await.unwrap(); let other = apps[0].clone(); tokio::spawn(async move {{ other.invoke(B{t} {{ key }}).await }}); app.publish(B{t} {{ key }}).await.unwrap();\n"
        );
    }
    let project = Project::to_compile().with(&format!(
        "{}{}//- wolverine.toml\n{config}",
        lines.concat(),
        RUNNER.replace("SEND", &send)
    ));

    // One warning stands for a whole entity, so only a topology without any is called sequenced.
    let topology =
        |line: usize| lines[..line].iter().filter(|it| it.starts_with("pub struct E")).count();
    let warned =
        warnings(&project).into_iter().map(|it| topology(it["line"].as_u64().unwrap() as usize));
    let warned: BTreeSet<_> = warned.collect();
    let output = project.cargo("run -q").succeeds().stdout;
    let pairs = output.lines().map(|line| line.split_once(' ').unwrap());
    let overlapped: BTreeSet<(usize, usize)> =
        pairs.map(|(a, b)| (a.parse().unwrap(), b.parse().unwrap())).collect();

    let (sequenced, hazards): (BTreeSet<_>, BTreeSet<_>) =
        rivals.into_iter().partition(|pair| !warned.contains(&topology(pair.0)));
    assert_eq!(sequenced.intersection(&overlapped).collect::<Vec<_>>(), [&(0, 0); 0]);
    assert!(sequenced.len() >= 15, "only {} pairs are sequenced", sequenced.len());
    assert!(!hazards.is_disjoint(&overlapped), "the runner cannot see an overlap");
}

#[test]
fn a_bystander_or_a_conditional_declaration_hides_no_hazard() {
    let bystander = "#[wolverine::read_only] #[wolverine::allow_lint(unsequenced_batch)] pub mod other_handler { pub fn handle(_: &crate::A) {} }";
    for (attribute, more) in
        [("#[cfg_attr(unix, wolverine::writes(crate::Alarm))]", ""), ("", bystander)]
    {
        let project = Project::new(&format!(
            "{PRELUDE}{DERIVE} pub struct A; {more} pub mod a_handler {{ {attribute} pub fn handle(_: &crate::A) {{}}
             #[wolverine::writes(crate::Sensor)] pub fn handle_all(_: &[crate::A]) {{}} }}\n//- wolverine.toml\nqueue.a_batch.sequential = true"
        ));
        assert_eq!(warnings(&project).len(), 1, "{attribute}{more}");
    }
}
