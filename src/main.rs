/// Most commands are short, and much of their time is page faults. This allocator takes memory in
/// large pieces, for the C libraries too.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    yeanay::cli::main()
}
