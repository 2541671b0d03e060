fn main() -> std::process::ExitCode {
    capwasm::main()
}
