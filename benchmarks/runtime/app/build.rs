fn main() -> Result<(), wolverine_codegen::Error> {
    wolverine_codegen::build()
}
