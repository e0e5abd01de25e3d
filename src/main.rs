fn main() -> std::process::ExitCode {
    yeanay::cli::main()
}
