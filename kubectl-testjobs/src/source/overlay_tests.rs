//! Holds the shell's and Python's ways of overlaying a source to the same results.
//!
//! Each test makes two folders: the image's working directory, and a checkout.

use std::io::Write;
use std::process::{Command, Stdio};

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tempfile::TempDir;

use super::tests::{folder_after, run};
use super::*;

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src");

#[derive(Clone, Copy, Debug)]
enum Program {
    Shell(&'static str),
    Python,
}

const PROGRAMS: [Program; 3] = [Program::Shell("sh"), Program::Shell("bash"), Program::Python];

/// A working directory in which a program overlays archives.
struct Pod {
    program: Program,
    workdir: TempDir,
    variables: Vec<(&'static str, &'static str)>,
}

impl Pod {
    fn each(image: &str) -> impl Iterator<Item = Self> {
        // The temporary folder may be on a file system of its own.
        let variables = vec![("TESTJOBS_OWN_WORKDIR", "1")];
        let pod = move |program| Self {
            program,
            workdir: folder_after(image),
            variables: variables.clone(),
        };
        PROGRAMS.into_iter().map(pod)
    }

    /// Takes the step, which is a digest or `rounds`. Returns the error message if that fails.
    fn take(&self, step: &str, stored: &Path, input: &[u8]) -> Result<(), String> {
        let mut command = match self.program {
            Program::Shell(shell) => {
                let mut command = Command::new(shell);
                command.args([&format!("{SCRIPTS}/job/overlay.sh"), step, "true"]);
                command
            }
            Program::Python => {
                let mut command = Command::new("python3");
                command.args(["-B", "-c", "import testjobs_source; testjobs_source.prepare()"]);
                command.env("PYTHONPATH", format!("{SCRIPTS}/framework/builtin/pytest/plugin"));
                command.env("TESTJOBS_SOURCE", step);
                command
            }
        };
        command.current_dir(&self.workdir).env("TESTJOBS_SOURCE_FOLDER", stored);
        command.envs(self.variables.iter().copied());
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut child = piped.spawn().unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        let output = child.wait_with_output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr).into_owned();
        assert_eq!(output.status.code(), Some(if errors.is_empty() { 0 } else { 78 }), "{errors}");
        if errors.is_empty() { Ok(()) } else { Err(errors) }
    }

    fn start(&self, source: &Source) -> Result<(), String> {
        let stored = tempfile::tempdir().unwrap();
        fs::write(stored.path().join("00"), source.archive.as_deref().unwrap()).unwrap();
        self.take(&source.summary.digest, stored.path(), &[])
    }

    fn round(&self, archive: &[u8]) {
        let command = crate::worker::Command::round(&crate::worker::Token::new("a", "b"), archive);
        self.take("rounds", Path::new("/none"), command.as_bytes()).unwrap();
    }

    fn assert_has(&self, expected: &str) {
        assert_eq!(
            contents(self.workdir.path(), Path::new("")).join(" "),
            expected,
            "{:?}",
            self.program
        );
    }
}

/// Each file as `path=content`, each link as `path->target`, and each empty folder as `path/`.
fn contents(root: &Path, folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(root.join(folder)).unwrap();
    let paths: BTreeSet<_> = entries.map(|it| folder.join(it.unwrap().file_name())).collect();
    let describe = |path: &PathBuf| match (
        fs::read_link(root.join(path)),
        fs::read_to_string(root.join(path)),
    ) {
        (Ok(target), _) => vec![format!("{}->{}", path.display(), target.display())],
        (_, Ok(text)) if text.is_empty() || path.ends_with(".gitignore") => {
            vec![path.display().to_string()]
        }
        (_, Ok(text)) => vec![format!("{}={}", path.display(), text.trim())],
        _ => contents(root, path),
    };
    let found: Vec<String> =
        paths.iter().filter(|it| !it.ends_with(".git")).flat_map(describe).collect();
    if found.is_empty() { vec![format!("{}/", folder.display())] } else { found }
}

fn snapshot(checkout: &Path, since: Option<&str>) -> Snapshot {
    Folder::open(checkout, since, None).unwrap().snapshot().unwrap()
}

/// The shell function `make PATH...` creates empty files, with their folders.
fn script(text: &str) -> String {
    format!(
        "make() {{ for it; do mkdir -p -- \"$(dirname -- \"$it\")\"; : >\"$it\"; done; }}\n{text}"
    )
}

fn check(image: &str, checkout: &str, expected: &str) {
    let source = snapshot(folder_after(&script(checkout)).path(), None).source;
    for pod in Pod::each(&script(image)) {
        pod.start(&source).unwrap();
        pod.assert_has(expected);
    }
}

fn check_refused(image: &str, checkout: &str, why: &str) {
    let source = snapshot(folder_after(&script(checkout)).path(), None).source;
    for pod in Pod::each(&script(image)) {
        let error = pod.start(&source).unwrap_err();
        assert!(error.starts_with("--source cannot be ") && error.contains(why), "{error}");
    }
}

#[test]
fn what_the_project_no_longer_has_is_removed_and_what_it_ignores_stays() {
    check(
        "make app.py old.py old.pyc .env .old.rc tests/test_a.py tests/test_old.py plugins/__init__.py \
         plugins/__pycache__/__init__.cpython-311.pyc only_bytecode/__pycache__/a.pyc gone/a.py gone/big.bin \
         node_modules/a/index.js env/pyvenv.cfg .cache/pip build/out build/.keep; mkdir logs",
        "git init -q; printf '\\357\\273\\277.env\\r\\n\\r\\n*.bin\\r\\n*.pyc\\r\\nbuild/\\r\\n' >.gitignore
         make app.py tests/test_a.py build/.keep; git add -f build/.keep",
        ".cache/pip .env .gitignore app.py build/.keep build/out env/pyvenv.cfg gone/big.bin logs/ \
         node_modules/a/index.js tests/test_a.py",
    );
}

#[test]
fn a_folder_that_is_no_copy_of_the_project_keeps_its_files() {
    check("make bin/tool data/x", "make bin/mine test_a.py", "bin/mine bin/tool data/x test_a.py");
}

#[test]
fn awkward_names_stay_text() {
    let names = r#"-rf "it's \$(touch x)" '*' 'a b/[c]' "$(printf 'new\nline')""#;
    check(
        &format!("make {names} -n '?' 'a b/c'"),
        &format!("make {names}"),
        "* -rf a b/[c] it's $(touch x) new\nline",
    );
}

#[test]
fn a_path_may_change_its_kind() {
    check(
        "make same file_to_folder folder_to_file/a folder_to_link/a target/kept; ln -s target link_to_folder
         ln -s target/kept link_to_file",
        "make same file_to_folder/a folder_to_file link_to_folder/a target/kept; ln -s target folder_to_link
         echo 1 >link_to_file",
        "file_to_folder/a folder_to_file folder_to_link->target link_to_file=1 link_to_folder/a same target/kept",
    );
}

#[test]
fn bytecode_of_a_changed_module_is_not_used() {
    let image =
        "echo 'V = 0' >lib.py; python3 -m compileall -q --invalidation-mode unchecked-hash lib.py";
    let source = snapshot(folder_after("echo 'V = 1' >lib.py").path(), None).source;
    for pod in Pod::each(image) {
        pod.start(&source).unwrap();
        run(&pod.workdir, "python3 -c 'import lib; assert lib.V == 1'");
    }
}

#[test]
fn a_lock_file_must_be_the_images_unless_there_is_a_setup() {
    for lock in ["uv.lock", "web/package-lock.json", "requirements/dev.txt"] {
        let with = |text: &str| format!("make {lock}; printf '{text}' >{lock}");
        check_refused(&with("1\\n"), &with("2\\n"), &format!("{lock} differs from the image's"));
        check(&with("1\\n"), &with("1\\r\\n"), &format!("{lock}=1"));
    }
    check("", "echo 2 >uv.lock", "uv.lock=2");
    let source = snapshot(folder_after("echo 2 >uv.lock").path(), None).source;
    for mut pod in Pod::each("echo 1 >uv.lock") {
        pod.variables.push(("TESTJOBS_HAS_SETUP", "1"));
        pod.start(&source).unwrap();
        pod.assert_has("uv.lock=2");
    }
}

#[test]
fn content_that_the_checkout_lacks_stops_the_run() {
    let pointer = "printf 'version https://git-lfs.github.com/spec/v1\\noid sha256:%064d\\nsize 9\\n' 0 >a.png";
    check_refused("echo picture >a.png", pointer, "a.png is a Git LFS pointer");
    let source = snapshot(folder_after(pointer).path(), None).source;
    Pod::each("").chain(Pod::each(pointer)).for_each(|pod| pod.start(&source).unwrap());

    let submodule =
        "git init -q; make a lib/b; (cd lib; git init -q; commit); commit 2>/dev/null; rm -rf lib";
    check_refused(
        "make lib/b",
        &format!("{submodule}; mkdir lib"),
        "the submodule lib is not checked out",
    );
    check("make a lib/b", submodule, "a");
}

#[test]
fn a_sparse_checkout_removes_nothing_that_the_project_has() {
    let image = script("make in/a out/same out/changed out/deleted");
    let checkout = folder_after(&format!(
        "git init -q; {image}; commit; git tag base; echo 2 >out/changed; rm out/deleted; commit
         git sparse-checkout set in"
    ));
    for (since, changed) in [(None, "out/changed"), (Some("base"), "out/changed=2")] {
        for pod in Pod::each(&image) {
            pod.start(&snapshot(checkout.path(), since).source).unwrap();
            pod.assert_has(&format!("in/a {changed} out/same"));
        }
    }
}

#[test]
fn a_moved_submodule_has_the_files_of_its_new_commit_in_a_new_pod_and_in_a_round() {
    let image = script("make app lib/old lib/same");
    let expected = "app lib/new lib/same=2";
    for (since, is_round) in [(None, false), (Some("base"), false), (None, true)] {
        for pod in Pod::each(&image) {
            let checkout = folder_after(&format!(
                "{image}; git init -q; (cd lib; git init -q; commit); commit 2>/dev/null; git tag base"
            ));
            let mut folder = Folder::open(checkout.path(), since, None).unwrap();
            let before = folder.snapshot().unwrap();
            if is_round {
                pod.start(&before.source).unwrap();
                folder.note_sent(&before.scan);
            }
            run(&checkout, "(cd lib; git mv old new; echo 2 >same; commit); commit");
            let after = folder.snapshot().unwrap();
            if is_round {
                pod.round(&after.archive_after(&before.scan).unwrap());
            } else {
                pod.start(&after.source).unwrap();
            }
            pod.assert_has(expected);
        }
    }
}

#[test]
fn each_round_leaves_the_files_of_the_checkout() {
    let edits = [
        "rm -r plugins",
        "rm -r a; ln -s b a",
        "make other",
        "rm a; make a/x/y",
        "rm -r a; echo 1 >a",
        "echo 2 >../new; touch -r a ../new; mv ../new a",
    ];
    for pod in Pod::each("") {
        let parent = folder_after(&script("make src/plugins/__init__.py src/a/x src/b/x"));
        let checkout = parent.path().join("src");
        let mut folder = Folder::open(&checkout, None, None).unwrap();
        let mut last = folder.snapshot().unwrap();
        pod.start(&last.source).unwrap();
        run(&pod.workdir, &script("make plugins/__pycache__/__init__.cpython-311.pyc"));
        for edit in edits {
            folder.note_sent(&last.scan);
            run(&parent, &script(&format!("cd src; {edit}")));
            let next = folder.snapshot().unwrap();
            pod.round(&next.archive_after(&last.scan).unwrap());
            pod.assert_has(&contents(&checkout, Path::new("")).join(" "));
            last = next;
        }
    }
}

#[test]
fn only_a_change_to_the_dependencies_needs_new_pods() {
    let checkout = folder_after("touch app.py package.json install.sh");
    let mut folder = Folder::open(checkout.path(), None, None).unwrap();
    folder.note_setup("npm ci && ./install.sh");
    for (edit, can_follow) in [
        ("echo 1 >app.py; touch package.json", true),
        ("echo 1 >package.json", false),
        ("echo 1 >install.sh", false),
        ("touch yarn.lock", false),
        ("touch fast.c", true),
        ("touch setup.py", false),
        ("echo 1 >fast.c", false),
    ] {
        let before = folder.snapshot().unwrap();
        run(&checkout, edit);
        assert_eq!(folder.snapshot().unwrap().can_follow(&before), can_follow, "{edit}");
    }
    folder.note_setup("npm ci && npm run build");
    let before = folder.snapshot().unwrap();
    run(&checkout, "echo 2 >app.py");
    assert!(!folder.snapshot().unwrap().can_follow(&before));
}

#[test]
fn a_pod_keeps_exactly_the_files_that_git_ignores() {
    let patterns = [
        "a", "b/", "/a", "/b/", "*.o", "!x.o", "a/b", "a/*.o", "**/b", "a/**", "a/**/x.o", "b/*",
        "!b/a", "[ab].o", "[^a].o", "?.o", "\\!", "!a/", "/*", "a/b/", "# a", "x.o ",
    ];
    let folders = ["", "a/", "b/", "a/b/", "b/a/", "a/b/a/"];
    let paths =
        folders.iter().flat_map(|it| ["x.o", "a.o", "c", "!"].map(|name| format!("'{it}{name}'")));
    let image = script(&format!("make kept {}", paths.collect::<Vec<_>>().join(" ")));
    for seed in 0..12 {
        let mut random = SmallRng::seed_from_u64(seed);
        let checkout = folder_after(&script("git init -q; make src/kept; git add src"));
        let root = checkout.path().join("src");
        let mut rules = Vec::new();
        for file in [".gitignore", "src/.gitignore", "src/a/.gitignore"] {
            let count = random.random_range(0..4);
            let lines: Vec<&str> = patterns.sample(&mut random, count).copied().collect();
            fs::create_dir_all(root.join("a")).unwrap();
            fs::write(checkout.path().join(file), lines.join("\n")).unwrap();
            rules.push(lines);
        }
        run(&checkout, "git add -f src");
        let source = snapshot(&root, None).source;
        // Git removes the files that are neither tracked nor ignored.
        run(&checkout, &format!("cd src; {image}; git clean -fdq"));
        let expected = contents(&root, Path::new("")).join(" ");
        for pod in Pod::each(&image) {
            pod.start(&source).unwrap();
            println!("seed {seed}: {rules:?}");
            pod.assert_has(&expected);
        }
    }
}
