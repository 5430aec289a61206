//! The console blocks in the docs show what the commands print.

use crate::support::{Scratch, command};

#[test]
fn the_readme_shows_real_output() {
    assert_real_output(include_str!("../../README.md"));
}

#[test]
fn the_walk_through_is_real_output() {
    assert_real_output(include_str!("../../docs/explain.md"));
}

fn assert_real_output(page: &str) {
    let scratch = Scratch::new();
    let blocks = page
        .split("```console\n")
        .skip(1)
        .filter_map(|rest| rest.split("```").next());
    let steps: Vec<&str> = blocks
        .flat_map(|block| block.split("$ cachereplay ").skip(1))
        .collect();
    assert!(steps.len() >= 3);
    for step in steps {
        let (words, shown) = step.split_once('\n').unwrap();
        let output = command()
            .current_dir(scratch.path())
            .args(words.split(' '))
            .output()
            .unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        for part in shown.split("[…]\n") {
            assert!(
                printed.contains(part),
                "`{words}` no longer prints\n{part}\nbut\n{printed}"
            );
        }
    }
}
