//! The `hexweave` command.

fn main() -> std::process::ExitCode {
    hexweave::command::main()
}
