//! Compiles the command line outside the library, where only public items can be reached.

#[path = "../src/cli/mod.rs"]
mod cli;

#[test]
fn the_command_line_uses_only_public_items() {
    // Compiling is the proof, provided that this copy is not the library's own.
    assert_ne!(
        std::any::type_name_of_val(&cli::run),
        std::any::type_name_of_val(&cachereplay::run_command_line)
    );
}
