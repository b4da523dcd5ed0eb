fn main() -> Result<(), wolverine_codegen::Error> {
    let store = env!("CARGO_PKG_NAME").trim_start_matches("store-");
    let config = format!("app.store = '{store}'\n{}", include_str!("suite.toml"));
    wolverine_codegen::BuildScript::new().config_text(config).build()
}
