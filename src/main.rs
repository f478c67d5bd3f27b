fn main() -> std::process::ExitCode {
    app_reconciler::main()
}
