fn main() -> std::process::ExitCode {
    hive_relay::cli::main()
}
