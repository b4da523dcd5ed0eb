//! A new database on one of the servers, and apps and processes that run on it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing_subscriber::filter::LevelFilter;

use crate::Pool;
use crate::drivers::Server;
use crate::drivers::{SERVERS, connect, create, rows};
use crate::generated::{self, App, Profile, Services};
use crate::handlers::Journal;
use crate::versions::{first, second};
use support::relay::Relay;
use support::{Host, Starting, Writers};
use support::{PATIENCE, Trace};

pub struct World {
    pub server: Server,
    pub url: String,
    pub relay: Option<Arc<Relay>>,
    pub pool: Pool,
    pub folder: PathBuf,
    pub trace: Arc<Trace>,
}

impl World {
    pub async fn new(server: Server) -> Self {
        Self::through(server, false).await
    }

    /// If `is_relayed`, the connections pass through the relay that can cut them.
    pub async fn through(server: Server, is_relayed: bool) -> Self {
        log_failures();
        let name = format!("test_{}", fastrand::u64(..));
        let folder = std::env::temp_dir().join(&name);
        fs::create_dir(&folder).unwrap();
        let relay = match server {
            Server::Sqlite => None,
            _ if is_relayed => Some(Relay::to(server.port()).await),
            _ => None,
        };
        let url = match server {
            Server::Sqlite => format!("sqlite://{}/test.db?mode=rwc", folder.display()),
            _ => {
                let port = relay.as_ref().map_or_else(|| server.port(), |relay| relay.port);
                match server {
                    Server::Postgres => {
                        format!("postgres://postgres@127.0.0.1:{port}/{name}?sslmode=disable")
                    }
                    Server::MySql => {
                        format!("mysql://tester:secret@127.0.0.1:{port}/{name}?ssl-mode=disabled")
                    }
                    _ => format!(
                        "mongodb://127.0.0.1:{port}/{name}?directConnection=true&appName={name}"
                    ),
                }
            }
        };
        create(&url, &name).await.unwrap();
        Self {
            server,
            pool: connect(&url, 5).await.unwrap(),
            url,
            relay,
            folder,
            trace: Arc::default(),
        }
    }

    /// An app with a pool of its own.
    pub async fn start(&self, profile: Profile, connections: u32) -> App {
        start(&self.url, (self.folder.clone(), self.trace.clone()), profile, connections).await
    }

    /// A process that runs the `suite`, or the `first` or the `second` of the `versions`, until it is dropped.
    pub fn spawn(&self, version: &str) -> Node {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", "nodes::a_dead_or_paused_nodes_work_is_taken_over", "--ignored"]);
        // A shell's job control must not take a node that is paused for a job of its own.
        command.process_group(0);
        if self.server == Server::Sqlite {
            // Or its peak would be mostly what glibc keeps for each connection's thread: see `docs/load.md`.
            command.env("MALLOC_ARENA_MAX", "2");
        }
        command
            .env("NODE_URL", &self.url)
            .env("NODE_FOLDER", &self.folder)
            .env("NODE_VERSION", version);
        Node(
            command
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(
                    fs::File::options()
                        .create(true)
                        .append(true)
                        .open(self.folder.join("log"))
                        .unwrap(),
                )
                .spawn()
                .unwrap(),
        )
    }

    pub async fn rows(&self) -> Vec<(i64, i64)> {
        rows(&self.pool).await.unwrap()
    }

    /// The numbers that have been written for each key, in the order of the keys.
    pub async fn numbers(&self) -> Vec<Vec<i64>> {
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        for (key, number) in self.rows().await {
            by_key.entry(key).or_default().push(number);
        }
        by_key.into_values().collect()
    }

    pub fn journal(&self) -> Vec<String> {
        fs::read_to_string(self.folder.join("journal"))
            .unwrap_or_default()
            .lines()
            .map(String::from)
            .collect()
    }

    pub fn count(&self, prefix: &str) -> usize {
        self.journal().iter().filter(|entry| entry.starts_with(prefix)).count()
    }

    pub async fn until(&self, prefix: &str, count: usize) {
        let deadline = Instant::now() + PATIENCE;
        while self.count(prefix) < count {
            assert!(
                Instant::now() < deadline,
                "{:?}: no `{prefix}` in {:?}",
                self.server,
                self.journal()
            );
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// Whether the latest `Step` was this node's.
    pub fn is_latest(&self, node: &Node) -> bool {
        fs::read_to_string(self.folder.join("latest")).is_ok_and(|id| id == node.0.id().to_string())
    }

    pub fn hold(&self, entry: &str) {
        fs::write(self.folder.join(entry), "").unwrap();
    }

    pub fn release(&self, entry: &str) {
        fs::remove_file(self.folder.join(entry)).unwrap();
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            print!("{}", fs::read_to_string(self.folder.join("log")).unwrap_or_default());
        }
        drop(fs::remove_dir_all(&self.folder));
    }
}

pub struct Node(Child);

impl Node {
    /// Has the app shut down, and waits for that.
    pub fn stop(mut self) {
        assert!(self.0.wait().unwrap().success());
    }

    /// The most memory that the process has had.
    pub fn peak_megabytes(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<u64>().unwrap() * 1024 / 1_000_000
    }

    pub fn wait(&mut self) {
        self.0.wait().unwrap();
    }

    pub fn signal(&self, name: &str) {
        let sent = Command::new("bash")
            .args(["-c", r#"kill -s "$0" "$1""#, name, &self.0.id().to_string()])
            .status();
        assert!(sent.unwrap().success());
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// In a process that [`World::spawn`] started, runs the app until its input is closed.
pub async fn serve_if_spawned() {
    let [Ok(url), Ok(folder), Ok(version)] =
        ["NODE_URL", "NODE_FOLDER", "NODE_VERSION"].map(std::env::var)
    else {
        return;
    };
    tracing_subscriber::fmt().with_max_level(LevelFilter::WARN).with_writer(std::io::stderr).init();
    match version.as_str() {
        "suite" => {
            serve(Ok(start(&url, (folder.into(), Arc::default()), Profile::Default, 10).await))
                .await
        }
        "first" => {
            serve(first::start_at(&url, folder.as_ref(), first::Profile::Default).await).await
        }
        _ => serve(second::start_at(&url, folder.as_ref(), second::Profile::Default).await).await,
    }
}

async fn serve<S: Send + Sync + 'static>(app: Result<wolverine::App<S>, wolverine::Error>) {
    let app = app.unwrap();
    let closed = tokio::task::spawn_blocking(|| std::io::stdin().read_line(&mut String::new()));
    closed.await.unwrap().unwrap();
    let stopped = tokio::time::timeout(PATIENCE, app.shutdown()).await;
    std::process::exit(i32::from(!matches!(stopped, Ok(Ok(())))));
}

/// An app on each of the package's servers, for the tests of `state`.
pub async fn hosts() -> Vec<Host<Services>> {
    let mut hosts = Vec::new();
    for &server in SERVERS {
        let world = Rc::new(World::new(server).await);
        let writers =
            if server == Server::Sqlite { Writers::OneAtATime } else { Writers::Parallel };
        let trace = world.trace.clone();
        let another = move || -> Starting<Services> {
            let world = world.clone();
            Box::pin(async move { world.start(Profile::Default, 6).await })
        };
        hosts.push(Host { app: another().await, trace, writers, another: Some(Box::new(another)) });
    }
    hosts
}

pub async fn idle<S: Send + Sync + 'static>(app: &wolverine::App<S>) {
    tokio::time::timeout(PATIENCE, app.idle()).await.expect("the app is still busy");
}

pub async fn start(
    url: &str,
    (folder, trace): (PathBuf, Arc<Trace>),
    profile: Profile,
    connections: u32,
) -> App {
    let services = Services {
        store: connect(url, connections).await.unwrap(),
        journal: Journal(folder).into(),
        trace,
    };
    generated::app(services).profile(profile).start().await.unwrap()
}

/// The runtime's warnings are shown if a test fails.
fn log_failures() {
    drop(tracing_subscriber::fmt().with_max_level(LevelFilter::WARN).with_test_writer().try_init());
}
