//! The `wolverine` binary.

fn main() -> std::process::ExitCode {
    wolverine_codegen::cli::run()
}
