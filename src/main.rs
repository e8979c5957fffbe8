//! The `migrate-tui` program.

fn main() -> std::process::ExitCode {
    migrate_tui::cli::main()
}
