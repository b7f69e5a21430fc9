//! node:test cannot list its files. These tests check that our own search finds the files that Node runs.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use testjobs_tests::{CommandExt, Output, Project, Suite, repository};

const FIND: &str = include_str!("../../../kubectl-testjobs/src/framework/builtin/node/find.cjs");

/// Runs Node 22 or later in a project whose files each print their path.
fn recent_node(args: &[&str], places: &str) -> Output {
    let project = tempfile::tempdir().unwrap();
    let files = "t/a.js t/b.js t/c.mjs t/1.js t/2.js t/x,y.js t/.hidden.js t/sub/d.test.js .ci/e.js \
                 real/f.js node_modules/x/g.test.js _test.js";
    for name in files.split(' ') {
        let path = project.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "console.log('file', process.argv[1])").unwrap();
    }
    std::os::unix::fs::symlink("real", project.path().join("test")).unwrap();
    fs::write(project.path().join("find.cjs"), FIND).unwrap();
    let mut node = Command::new(repository().join("tests/cluster/nodejs"));
    node.current_dir(&project).args(args).args(places.split_whitespace()).run()
}

fn search(places: &str) -> Output {
    let script = "for (const file of require('./find.cjs').findTests([], process.argv.slice(1))) console.log('file', file)";
    recent_node(&["--eval", script], places)
}

/// The names of the files that `output` shows. No two files of the project have the same name.
fn files(output: Output) -> BTreeSet<String> {
    let text = output.success().text();
    let paths = text.lines().filter_map(|line| Some(line.split_once("file ")?.1));
    paths.filter_map(|path| path.rsplit('/').next()).map(str::to_owned).collect()
}

#[test]
fn the_search_finds_the_files_that_a_recent_node_runs() {
    for places in [
        "",
        "{t/sub,.ci,test}/*.js",
        "t/{a,{1..2}}.js",
        "t/[ac].{js,+(m|c)js}",
        "t/?(a|b).js t/[[:digit:]].js",
        "t/x,*.js",
        "**/*.test.js missing/*.js",
        "t/a.js missing.js",
    ] {
        let ran = files(recent_node(&["--test"], places));
        assert!(!ran.is_empty(), "{places}");
        assert_eq!(files(search(places)), ran, "{places}");
    }
}

#[test]
fn the_search_names_its_places_if_none_of_them_has_a_file() {
    search("missing/*.js missing.js").exits(1).says("no file matches missing/*.js or missing.js");
}

#[test]
fn node_lists_typescript_if_its_command_can_run_that() {
    // The image's Node is too old for the option, so the search runs by itself.
    let files = [("find.cjs", FIND), ("a.test.js", ""), ("b.test.ts", "")];
    let script =
        r#"node -p "require('./find.cjs').findTests(['--experimental-strip-types'], []).join()""#;
    let listed = Project::new(Suite::Javascript, &files).enter(script).run().success().text();
    assert_eq!(listed, "a.test.js,b.test.ts");
}

#[test]
fn a_negated_bracket_in_a_glob_for_node_leaves_its_characters_out() {
    let files = [("find.cjs", FIND), ("t/a.js", ""), ("t/_helper.js", "")];
    let script =
        r#"node -p "require('./find.cjs').findTests([], ['t/[!_]*.js', 't/[^_]*.js']).join()""#;
    let listed = Project::new(Suite::Javascript, &files).enter(script).run().success().text();
    assert_eq!(listed, "t/a.js,t/a.js");
}
