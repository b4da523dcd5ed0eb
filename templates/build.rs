//! Fails the build if the glue in `src/generated` is stale.

fn main() -> Result<(), wolverine_codegen::Error> {
    wolverine_codegen::check()
}
