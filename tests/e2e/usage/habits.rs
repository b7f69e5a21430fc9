//! Help, output forms and colour are as kubectl's users expect.

use serde_json::Value;
use testjobs_tests::{CommandExt, Namespace};

use super::{RUN, plugin, script};

#[test]
fn help_says_kubectl_testjobs_and_gives_examples() {
    let ns = Namespace::new();
    let help = plugin(ns.editor(), "--help").run().success().prints("Usage: kubectl testjobs");
    let commands = help.stdout.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    let commands = commands.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let commands: Vec<&str> = commands.filter(|name| !["", "help"].contains(name)).collect();
    assert!(commands.contains(&"run") && commands.contains(&"version"), "{commands:?}");

    for command in commands {
        let help = plugin(ns.editor(), &format!("{command} --help")).run().success();
        let help = help.prints(&format!("Usage: kubectl testjobs {command}")).prints("Examples:");
        assert!(!help.stdout.contains("Usage: kubectl-testjobs"));
    }
    plugin(ns.editor(), "run --imgae x")
        .run()
        .exits(2)
        .says("--image")
        .says("kubectl testjobs run");
}

#[test]
fn runs_are_shown_as_tables_and_in_each_output_form() {
    let ns = Namespace::new();
    script(ns.editor(), "--test a --label team=shop", "true").run().success();
    let show = |words: &str| plugin(ns.editor(), words).run().success().text();
    let headings = |table: &str| table.lines().next().unwrap().split_whitespace().count();

    for command in ["list", "status shop"] {
        let (table, wide) = (show(command), show(&format!("{command} -o wide")));
        let heading = table.lines().next().unwrap();
        assert_eq!((heading, table.lines().count()), (&*heading.to_uppercase(), 2), "{table}");
        assert!(headings(&wide) > headings(&table), "{wide}");

        let mut json: Value = serde_json::from_str(&show(&format!("{command} -o json"))).unwrap();
        let yaml: Value = serde_saphyr::from_str(&show(&format!("{command} -oyaml"))).unwrap();
        assert_eq!(json, yaml);
        let run = if command == "list" { json["items"][0].take() } else { json };
        assert_eq!((&run["kind"], &run["id"]), (&"Run".into(), &RUN.into()));
    }
    // The other commands accept the names that `-o name` prints.
    assert_eq!(show("status shop --output=name"), "a");
    let name = show("list -o name -l team=shop");
    assert_eq!(show(&format!("status {name}")), show("status shop"));
    assert_eq!(show("list -o name -l team=other"), "");
    plugin(ns.editor(), "list -o xml").run().exits(2).says("json");
}

#[test]
fn a_terminal_gets_colour_unless_no_color_is_set() {
    let ns = Namespace::new();
    script(ns.editor(), "", "false").run().exits(1);
    let on_a_terminal = |no_color: &str| {
        let line = "kubectl testjobs wait shop; kubectl testjobs run --typo";
        let mut terminal = ns.editor().command("script");
        terminal.args(["-qec", line, "/dev/null"]).env("TERM", "xterm").env("SHELL", "/bin/sh");
        terminal.env_remove("CLICOLOR_FORCE").env("NO_COLOR", no_color).run().prints("--typo")
    };

    let colour = regex::Regex::new("\x1b\\[[0-9;]*m").unwrap();
    assert!(colour.is_match(&on_a_terminal("").stdout));
    assert!(!colour.is_match(&on_a_terminal("1").stdout));
}
