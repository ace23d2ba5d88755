//! The `fbatch` program.

fn main() -> std::process::ExitCode {
    fbatch::main()
}
