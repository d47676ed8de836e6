mod allocator;

#[global_allocator]
static ALLOCATOR: allocator::BySize = allocator::BySize;

fn main() -> std::process::ExitCode {
    allocator::set_up();
    mssql_mcp::cli::main()
}
