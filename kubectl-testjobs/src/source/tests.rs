//! Tests `--source` on real folders and git repositories.

use std::io::Read;
use std::os::unix::fs::symlink;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tempfile::TempDir;

use super::*;

/// A folder in which this script has run.
pub(super) fn folder_after(script: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    run(&folder, script);
    folder
}

pub(super) fn run(folder: &TempDir, script: &str) {
    let commit =
        "commit() { git add -A && git -c user.name=a -c user.email=a@example.com commit -qm a; }";
    let status = Command::new("sh")
        .args(["-ec", &format!("{commit}\n{script}")])
        .current_dir(folder)
        .status();
    assert!(status.unwrap().success());
}

/// Describes each entry of an archive as `path=content`, or `path->target` for a link.
fn entries(archive: &[u8]) -> String {
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(archive));
    let show = |entry: std::io::Result<tar::Entry<'_, _>>| {
        let (mut entry, mut text) = (entry.unwrap(), String::new());
        entry.read_to_string(&mut text).unwrap();
        let path = entry.path().unwrap().display().to_string().replace(".testjobs-", "");
        match entry.link_name().unwrap() {
            Some(to) => format!("{path}->{}", to.display()),
            None => format!("{path}={}", text.trim().replace('\n', ",")),
        }
    };
    let entries = archive.entries().unwrap().map(show).filter(|it| !it.starts_with("steps="));
    entries.collect::<Vec<_>>().join(" ")
}

fn sent(path: &Path, since: Option<&str>) -> String {
    let folder = Folder::open(path, since, Some(&path.join("out/results"))).unwrap();
    entries(&folder.snapshot().unwrap().source.archive.unwrap())
}

#[test]
fn ignored_files_are_not_sent_from_a_repository_or_a_plain_folder() {
    let files =
        "mkdir -p a out/results testjobs-results; echo '*.key' >.gitignore; echo 1 >a/.hidden
        touch a/secret.key out/results/run.json testjobs-results/run.json; ln -s /etc/passwd link";
    let expected = "removed= .gitignore=*.key a/.hidden=1 link->/etc/passwd";
    for repository in ["", "git init -q"] {
        assert_eq!(sent(folder_after(&format!("{files}\n{repository}")).path(), None), expected);
    }
    let tracked = folder_after(&format!("{files}; git init -q; git add -f a/secret.key"));
    assert_eq!(sent(&tracked.path().join("a"), None), "removed= .hidden=1 secret.key=");
}

#[test]
fn a_link_is_not_followed_though_git_lists_a_file_behind_it() {
    let outside = folder_after("echo secret >file");
    let folder = folder_after("git init -q; mkdir a; echo 1 >a/file; commit; rm -r a");
    symlink(outside.path(), folder.path().join("a")).unwrap();
    assert_eq!(sent(folder.path(), None), format!("removed= a->{}", outside.path().display()));
}

#[test]
fn since_a_commit_only_the_differences_are_sent() {
    let folder = folder_after(
        "git init -q; for it in same edited deleted moved; do echo $it >$it; done; commit; git tag base
        git mv moved renamed; commit; echo 2 >edited; rm deleted; echo 3 >new
        mkdir inner; cd inner; git init -q; echo 4 >file",
    );
    assert_eq!(
        sent(folder.path(), Some("base")),
        "removed=deleted,moved edited=2 inner/file=4 new=3 renamed=moved"
    );
    let error = Folder::open(folder.path(), Some("--all"), None).unwrap_err();
    assert_eq!(error.to_string(), r#"--source-since: cannot find the commit "--all""#);
}

#[test]
fn files_deleted_in_a_submodule_are_removed_and_an_unknown_commit_is_refused() {
    let folder = folder_after(
        "git init -q; mkdir -p a/lib; cd a/lib; git init -q; echo 1 >old; echo 2 >same; commit
        cd ../..; commit 2>/dev/null; git tag base; cd a/lib; git mv old new; commit",
    );
    assert_eq!(sent(folder.path(), Some("base")), "removed=a/lib/old a/lib/new=1");
    assert_eq!(sent(&folder.path().join("a"), Some("base")), "removed=lib/old lib/new=1");
    for script in ["cd a/lib; rm -rf .git; git init -q; commit", "rm -rf a/lib"] {
        run(&folder, script);
        let error = Folder::open(folder.path(), Some("base"), None).unwrap().scan().unwrap_err();
        assert!(error.to_string().contains("what changed in the submodule a/lib"), "{error}");
    }
}

#[test]
fn a_later_round_undoes_what_an_earlier_one_sent() {
    let files = folder_after("git init -q; echo 1 >a; commit; echo 2 >a; echo 3 >b; echo 4 >c");
    let mut folder = Folder::open(files.path(), Some("HEAD"), None).unwrap();
    let first = folder.snapshot().unwrap();
    folder.note_sent(&first.scan);
    run(&files, "git checkout -q a; rm b");
    assert_eq!(
        entries(&folder.snapshot().unwrap().archive_after(&first.scan).unwrap()),
        "removed=b a=1"
    );
}

fn source_after(script: &str) -> crate::model::Source {
    Folder::open(folder_after(script).path(), None, None).unwrap().snapshot().unwrap().source
}

#[test]
fn sources_are_the_same_by_content_and_modes_and_not_by_times() {
    let is_same =
        |script| super::have_same_files(&source_after("echo 1 >a"), &source_after(script));
    assert!(is_same("echo 1 >a; touch -t 200001010000 a"));
    assert!(!is_same("echo 1 >a; chmod +x a"));
    assert!(!is_same("echo 2 >a"));
}

#[test]
fn the_digest_cannot_be_worked_out_from_the_files() {
    assert_ne!(source_after("echo 1 >a").summary.digest, source_after("echo 1 >a").summary.digest);
}

#[test]
fn a_source_over_the_limit_is_refused_and_its_largest_files_are_named() {
    let (folder, mut noise) = (folder_after("echo 1 >small"), vec![0; 17 << 20]);
    SmallRng::seed_from_u64(1).fill_bytes(&mut noise);
    fs::write(folder.path().join("video.mp4"), noise).unwrap();
    let error =
        Folder::open(folder.path(), None, None).unwrap().snapshot().unwrap_err().to_string();
    assert!(
        error.contains("16 MiB") && error.contains("video.mp4 (17408 KiB), small (0 KiB)"),
        "{error}"
    );
}

#[test]
fn a_file_that_changes_while_it_is_packed_is_never_sent_in_part() {
    let (folder, done) = (folder_after("truncate -s 8M z-large; : >log"), AtomicBool::new(false));
    let log = fs::OpenOptions::new().append(true).open(folder.path().join("log")).unwrap();
    let error = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                std::io::Write::write_all(&mut &log, b".").unwrap();
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
        });
        // On a busy machine, the writer may not be scheduled during a try.
        let source = Folder::open(folder.path(), None, None).unwrap();
        let error = (0..100).find_map(|_| source.snapshot().err());
        done.store(true, Ordering::Relaxed);
        error
    });
    assert!(
        error.unwrap().to_string().starts_with("--source: log keeps changing while it is packed")
    );
}
