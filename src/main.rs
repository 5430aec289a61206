/// The system's allocator would spend a fifth of a run on fresh pages and small allocations.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cachereplay::run_command_line()
}
