fn main() -> std::process::ExitCode {
    mssql_mcp::cli::main()
}
