fn main() -> std::process::ExitCode {
    hive_connector::cli::main()
}
