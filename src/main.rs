/// Planning makes and drops many small JSON values, which this does faster than glibc.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    app_reconciler::main()
}
