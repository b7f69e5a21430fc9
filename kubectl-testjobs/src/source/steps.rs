//! The steps that make a pod's working directory equal to the checkout, apart from writing files.
//!
//! Each step is a line with a verb and quoted arguments. `job/overlay.sh` runs the lines as calls of
//! shell functions, and the pytest plugin parses them. Paths begin with `./`.
//!
//! | Step | Meaning |
//! |---|---|
//! | `stop MESSAGE` | The checkout cannot be tested. |
//! | `lock PATH DIGEST` | With no set-up, the image's copy of this lock file must have this SHA-256, carriage returns aside. |
//! | `pointer PATH` | This file is a Git LFS pointer, which must not replace real content. |
//! | `project PATH` | This folder holds a Python project, of which the image may have an installed copy. |
//! | `system NAMES` | In the root of the file system, nothing is removed from these folders. |
//! | `top NAMES` | The working directory is a copy of the project if it has one of these names. |
//! | `rules PREFIX RULES` | What the project ignores. PREFIX is the source's path in its repository. |
//! | `parent PATH` | Files are about to be written in this folder. |
//! | `file PATH` | This file is about to be written. |
//! | `folder PATH NAMES` | In a copy of the project, whatever else this folder has is removed, unless it is ignored. |
//!
//! NAMES are file names with a `/` before and after each.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};

use super::ignore_rules::{self, Rule};

const SYSTEM_FOLDERS: &str = "/bin/boot/dev/etc/go/home/lib/lib32/lib64/libx32/media/mnt/nix/opt\
                              /proc/root/run/sbin/srv/sys/tmp/usr/var/";

/// What an image's build installs beside a project, whether or not the project's own files say so.
const ALWAYS_IGNORED: &str = ".git\nnode_modules\n*.egg-info/\n__pycache__/";

/// Python imports such a file even if its source is gone.
const NEVER_IGNORED: &str = "!*.pyc";

/// Something that a pod must know or check before it uses the source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    EmptySubmodule(PathBuf),
    LockFile { path: PathBuf, digest: String },
    LfsPointer(PathBuf),
    PythonProject(PathBuf),
}

/// The `.gitignore` rules that apply to a source.
#[derive(Debug, Default)]
pub struct Ignored {
    /// The source's path from the top of its repository. It is empty or ends in `/`.
    pub prefix: String,
    pub rules: Vec<Rule>,
}

#[derive(Default)]
pub struct Steps(pub String);

impl Steps {
    fn add(&mut self, verb: &str, arguments: &[&str]) {
        self.0 += verb;
        for argument in arguments {
            _ = write!(self.0, " '{}'", argument.replace('\'', r"'\''"));
        }
        self.0.push('\n');
    }

    pub fn new<'a>(checks: impl IntoIterator<Item = &'a Check>) -> Self {
        let mut steps = Self::default();
        steps.add("system", &[SYSTEM_FOLDERS]);
        for check in checks {
            match check {
                Check::EmptySubmodule(path) => {
                    let message = format!(
                        "the submodule {} is not checked out. Run `git submodule update --init \
                         --recursive`, or delete its empty folder to test without it",
                        path.display()
                    );
                    steps.add("stop", &[&message]);
                }
                Check::LockFile { path, digest } => steps.add("lock", &[&dotted(path), digest]),
                Check::LfsPointer(path) => steps.add("pointer", &[&dotted(path)]),
                Check::PythonProject(path) => steps.add("project", &[&dotted(path)]),
            }
        }
        steps
    }

    /// Adds the steps that clear the way for these files.
    pub fn make_room_for<'a>(&mut self, files: impl IntoIterator<Item = &'a PathBuf> + Clone) {
        let parents = files.clone().into_iter().flat_map(|file| file.ancestors().skip(1));
        for parent in parents.collect::<BTreeSet<_>>().into_iter().skip(1) {
            self.add("parent", &[&dotted(parent)]);
        }
        files.into_iter().for_each(|file| self.add("file", &[&dotted(file)]));
    }

    /// Adds the steps for a whole checkout: those that clear the way for `files`, and those that
    /// remove whatever is not among `files`, `others` or the ignored paths.
    pub fn replace_with(&mut self, files: &[&PathBuf], others: &[&PathBuf], ignored: &Ignored) {
        let mut folders = BTreeMap::<&Path, BTreeSet<_>>::new();
        for path in files.iter().chain(others).flat_map(|file| file.ancestors()) {
            if let Some((parent, name)) = path.parent().zip(path.file_name()) {
                folders.entry(parent).or_default().insert(name.to_string_lossy());
            }
        }
        let joined = |names: &BTreeSet<_>| {
            names.iter().fold("/".to_owned(), |all, name: &Cow<str>| all + name + "/")
        };
        self.add("top", &[&folders.values().next().map(joined).unwrap_or_default()]);
        let (always, never) =
            (ignore_rules::parse("", ALWAYS_IGNORED), ignore_rules::parse("", NEVER_IGNORED));
        let rules = ignored.rules.iter().chain(&always).chain(&never);
        let lines: Vec<&str> = rules.flat_map(Rule::lines).collect();
        self.add("rules", &[&ignored.prefix, &lines.join("\n")]);
        self.make_room_for(files.iter().copied());
        for (folder, names) in &folders {
            self.add("folder", &[&dotted(folder), &joined(names)]);
        }
    }
}

/// A path that no command can mistake for an option, with `/` between its parts on every system.
fn dotted(path: &Path) -> String {
    path.iter().fold(".".to_owned(), |all, part| format!("{all}/{}", part.to_string_lossy()))
}
