//! Writes the apps that the generator and the compiler are measured on.

use std::path::Path;
use std::{fs, io};

/// Writes handlers that each have a hook, a cascade, a session and the service `crate::Clock`, ten
/// to a file. Each runs `shared`, and then an insert. Returns the declarations of their modules.
pub fn handlers(folder: &Path, count: usize, shared: &str) -> io::Result<String> {
    fs::create_dir_all(folder)?;
    let mut modules = String::new();
    for file in 0..count / 10 {
        modules += &format!("pub mod part{file};\n");
        let owners = (file * 10..(file + 1) * 10).map(|n| {
            let next = (n + 1) % count;
            format!(
                "#[derive(Serialize, Deserialize)]\npub struct Message{n} {{ pub id: i64 }}\npub struct Message{n}Handler;\n\
                 impl Message{n}Handler {{\n\
                 pub async fn handle(m: &Message{n}, db: &mut SqliteConnection) -> sqlx::Result<Option<crate::part{}::Message{next}>> {{\n\
                 {shared}sqlx::query(\"insert into item values (?)\").bind(m.id).execute(db).await?;\nOk(None)\n}}\n\
                 pub fn after_commit(m: &Message{n}, clock: &Clock) {{}}\n}}\n",
                next / 10,
            )
        });
        let imports = "use serde::{Deserialize, Serialize};\nuse sqlx::SqliteConnection;\nuse crate::Clock;\n";
        fs::write(
            folder.join(format!("part{file}.rs")),
            format!("{imports}{}", owners.collect::<String>()),
        )?;
    }
    Ok(modules)
}

/// The manifest of a package that is its own workspace.
pub fn manifest(name: &str, dependencies: &str) -> String {
    format!(
        "[package]\nname = '{name}'\nedition = '2024'\n[dependencies]\n{dependencies}\n[workspace]\n"
    )
}
