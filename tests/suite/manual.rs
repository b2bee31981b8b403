//! The commands that the README and the guide show.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use hexweave_tests::{Scratch, hexweave, project_path, run};
use pretty_assertions::assert_eq;

/// The contents of the fenced blocks of a page that are in this language.
fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

#[test]
fn the_commands_run() {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(project_path("examples"), scratch.path("examples")).unwrap();
    for name in ["README.md", "docs/guide.md"] {
        let page = fs::read_to_string(project_path(name)).unwrap();
        let lines = blocks(&page, "sh").flat_map(str::lines);
        let commands: Vec<&str> = lines
            .filter_map(|line| line.strip_prefix("hexweave ").or(line.strip_prefix("cargo run --release -- ")))
            .collect();
        assert!(commands.len() >= 3, "{name} shows too few commands");
        for arguments in commands {
            let mut shell = Command::new("bash");
            shell.args(["-o", "pipefail", "-c", &format!("\"$0\" {arguments}")]).arg(hexweave().get_program());
            run(shell.current_dir(scratch.folder()));
        }
    }
}

#[test]
fn the_readme_shows_the_example_as_it_is() {
    let [page, example] = ["README.md", "examples/fir.c"].map(|name| fs::read_to_string(project_path(name)).unwrap());
    assert!(example.contains(blocks(&page, "c").next().unwrap()));
}

#[test]
fn the_readme_lists_exactly_the_pages_of_the_manual() {
    let page = fs::read_to_string(project_path("README.md")).unwrap();
    let linked: BTreeSet<String> =
        page.split("](docs/").skip(1).map(|link| link.split([')', '#']).next().unwrap().into()).collect();
    let entries = fs::read_dir(project_path("docs")).unwrap();
    assert_eq!(linked, entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect());
}
