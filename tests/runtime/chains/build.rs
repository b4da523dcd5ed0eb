fn main() -> Result<(), wolverine_codegen::Error> {
    println!("cargo::rustc-check-cfg=cfg(packaged)");
    // In the copy that `cargo package --workspace` builds, the support crate cannot be scanned.
    if std::path::Path::new("Cargo.toml.orig").exists() {
        println!("cargo::rustc-cfg=packaged");
        return Ok(());
    }
    wolverine_codegen::build()
}
