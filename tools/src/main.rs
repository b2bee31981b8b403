//! The `hexweave` command.

mod allocator;

#[global_allocator]
static ALLOCATOR: allocator::FreeLists = allocator::FreeLists;

fn main() -> std::process::ExitCode {
    hexweave::command::main()
}
