//! The `tailcost` command.

fn main() -> std::process::ExitCode {
    tailcost::cli::main()
}
