//! Gives each part the paths of `run PATH...` that are meant for it.

use std::path::Path;

use anyhow::{Context, Error, Result, bail, ensure};

use super::local_path;
use super::options::Options;
use super::parts::Draft;
use crate::framework::{PathKind, PathSyntax};
use crate::model::FrameworkConfig;

/// A part whose framework takes paths.
struct Taker {
    framework: FrameworkConfig,
    syntax: PathSyntax,
    /// The paths that the part's suite lists.
    own: Vec<String>,
}

/// Makes `paths`, which were typed in the folder `here`, choose the tests of the parts. A part that
/// gets no path has no tests.
pub fn choose(drafts: &mut [Draft], paths: &[String], flags: &Options, here: &Path) -> Result<()> {
    let Some(first) = paths.first() else { return Ok(()) };
    ensure!(
        !flags.names_tests() && flags.list_command.is_none(),
        "{first} is taken as a path of tests, so --test, --tests-from and --list-command cannot \
         choose the tests too. A command goes after --"
    );
    let mut chosen = vec![Vec::new(); drafts.len()];
    for path in paths {
        check(path)?;
        for (position, path) in recipients(drafts, path, here)? {
            chosen[position].push(path);
        }
    }
    for (Draft { options, filters, .. }, paths) in drafts.iter_mut().zip(chosen) {
        (options.tests, options.tests_from) = (paths.is_empty().then(Vec::new), None);
        (options.list_command, options.list_regex) = (None, None);
        filters.flags_name_tests = true;
        if paths.is_empty() {
            continue;
        }
        let Taker { framework, syntax, .. } = Taker::of(options, first)?;
        // The flag has already replaced the suite's list, and all that the user typed stays.
        let (typed, kept) = syntax.split(&options.list_arg);
        let paths = if flags.list_arg.is_empty() { paths } else { [paths, typed].concat() };
        filters.paths = framework.narrowing(&options.command, &paths);
        // The paths go first, where no option can take them as its values.
        options.list_arg = [paths, kept].concat();
    }
    Ok(())
}

fn check(path: &str) -> Result<()> {
    ensure!(!path.trim().is_empty(), "a path of tests is empty: is a variable in it unset?");
    ensure!(
        !["true", "false"].contains(&path),
        "{path} is taken as a path of tests. Give a switch its value with =, as in --watch={path}"
    );
    Ok(())
}

/// The position of each part that gets the path, with the path as that part's pods need it.
fn recipients(drafts: &[Draft], typed: &str, here: &Path) -> Result<Vec<(usize, String)>> {
    let without_part = |draft: &Draft| typed.strip_prefix(&draft.name)?.strip_prefix("::");
    let named = drafts.iter().enumerate().find_map(|(at, it)| Some((at, without_part(it)?)));
    let (positions, typed) = match named.filter(|_| drafts.len() > 1) {
        Some((position, path)) => (position..position + 1, check(path).map(|()| path)?),
        None => (0..drafts.len(), typed),
    };
    let (mut takers, mut refusals) = (Vec::new(), Vec::new());
    for position in positions {
        let options = &drafts[position].options;
        let taken = Taker::of(options, typed).and_then(|taker| {
            taker.syntax.kind.check(typed).map_err(Error::msg)?;
            Ok((position, taker.in_pod(typed, here, options.source.as_deref()), taker))
        });
        match taken {
            Ok(taken) => takers.push(taken),
            Err(error) => refusals.push(error),
        }
    }
    if takers.is_empty() {
        return Err(refusals.swap_remove(0));
    }
    let owners = takers.iter().filter(|(_, path, taker)| taker.lists(path));
    let owners: Vec<String> = owners.map(|(.., taker)| taker.framework.name.clone()).collect();
    if !owners.is_empty() {
        // A part with no paths of its own lists the whole project, and so this path too.
        let lists_all = |it: &Taker| it.own.is_empty() && owners.contains(&it.framework.name);
        takers.retain(|(_, path, taker)| taker.lists(path) || lists_all(taker));
    } else if takers.iter().any(|(.., it)| it.framework.name != takers[0].2.framework.name) {
        bail!(
            "cannot tell which part has {typed}, since the parts have different frameworks: name \
             the part, as in {}::{typed}, or give only its suite with -f",
            drafts[takers[0].0].name
        );
    }
    Ok(takers.into_iter().map(|(position, path, _)| (position, path)).collect())
}

impl Taker {
    fn of(options: &Options, path: &str) -> Result<Self> {
        let name = options.framework.with_context(|| {
            format!("{path} is taken as a path of tests, which needs --framework. A command goes after --")
        })?;
        let framework = FrameworkConfig {
            binaries: options.binary.clone(),
            list_args: options.list_arg.clone(),
            ..FrameworkConfig::new(name.0)
        };
        let syntax = framework.path_syntax().map_err(Error::msg)?;
        Ok(Self { own: syntax.split(&options.list_arg).0, framework, syntax })
    }

    /// Whether `path` is within one of the suite's own paths.
    fn lists(&self, path: &str) -> bool {
        let path = path.trim_start_matches("./").split(':').next().unwrap_or_default();
        self.own.iter().any(|own| {
            let folders = own.split('/').filter(|it| *it != ".");
            let fixed = folders.take_while(|it| *it != "..." && !it.contains(['*', '{']));
            Path::new(path).starts_with(fixed.collect::<Vec<_>>().join("/"))
        })
    }

    fn in_pod(&self, typed: &str, here: &Path, source: Option<&Path>) -> String {
        let kind = self.syntax.kind;
        let source = source.filter(|_| kind != PathKind::RustNames);
        match source.and_then(|source| local_path::within_source(typed, here, source)) {
            // Without `./`, Go reads a folder's name as an import path.
            Some(path) if kind == PathKind::GoPackages && !path.starts_with('.') => {
                format!("./{path}")
            }
            Some(path) => path,
            None => typed.to_owned(),
        }
    }
}
