//! Groups the tests that must share a process into units, according to `--together` and to the
//! groups that the framework reports.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};

use super::budget::overrides_bytes;
use crate::framework::Together;
use crate::model::{FrameworkConfig, Test};

/// The most tests in a unit. A Job lists its tests in an annotation, and annotations are limited to
/// 256 KiB.
const MAX_UNIT_TESTS: usize = 25_000;

/// A reason for tests to share a process: the same file or class, or the same framework group.
#[derive(PartialEq, Eq, Hash)]
enum Link<'a> {
    Scope(&'a str),
    FrameworkGroup(&'a str),
}

/// Sets each test's `unit`, and gives the tests of a unit the same overrides.
///
/// `framework_groups` has an entry for each test. `spend` is called with the number and size of the
/// copies of overrides before they are made, and may refuse them.
pub fn assign(
    tests: &mut [Test],
    framework_groups: &[Option<String>],
    together: Option<Together>,
    framework: &FrameworkConfig,
    spend: impl Fn(usize, usize) -> Result<()>,
) -> Result<()> {
    // A union-find forest: each test parents to an earlier test of its unit, or to itself if it is
    // the first.
    let mut parents: Vec<usize> = (0..tests.len()).collect();
    let mut first = HashMap::new();
    for (index, (test, framework_group)) in tests.iter().zip(framework_groups).enumerate() {
        let scope =
            together.map(|together| Link::Scope(framework.scope(together, test.selector())));
        for link in scope.into_iter().chain(framework_group.as_deref().map(Link::FrameworkGroup)) {
            let other = *first.entry((&test.group, link)).or_insert(index);
            let (a, b) = (root(&mut parents, index), root(&mut parents, other));
            parents[a.max(b)] = a.min(b);
        }
    }
    let mut sets: HashMap<usize, Vec<usize>> = HashMap::new();
    for index in 0..tests.len() {
        let root = root(&mut parents, index);
        if root != index {
            sets.entry(root).or_insert_with(|| vec![root]).push(index);
        }
    }
    let mut sets: Vec<Vec<usize>> = sets.into_values().collect();
    sets.sort_unstable();
    sets.iter().try_for_each(|members| form_unit(tests, members, framework, &spend))
}

fn root(parents: &mut [usize], mut index: usize) -> usize {
    while parents[index] != index {
        parents[index] = parents[parents[index]];
        index = parents[index];
    }
    index
}

fn form_unit(
    tests: &mut [Test],
    members: &[usize],
    framework: &FrameworkConfig,
    spend: impl Fn(usize, usize) -> Result<()>,
) -> Result<()> {
    let all = || members.iter().map(|&index| &tests[index]);
    let bytes: usize = all().map(|test| test.selector().len() + 1).sum();
    ensure!(
        bytes <= framework.most_bytes() && members.len() <= MAX_UNIT_TESTS,
        "{} tests are kept together with {:?}, and one Job takes at most {MAX_UNIT_TESTS} tests \
         and {} KiB of names: try --together class, or leave some out with --skip",
        members.len() - 1,
        tests[members[0]].name,
        framework.most_bytes() >> 10
    );
    let mut special = all().filter(|test| test.overrides.is_some());
    let first = special.next();
    if let Some((a, b)) =
        first.and_then(|a| Some((a, special.find(|b| b.overrides != a.overrides)?)))
    {
        bail!(
            "{:?} and {:?} are kept together, so they cannot have different overrides: \
             give both tests the same overrides",
            a.name,
            b.name
        );
    }
    let overrides = first.and_then(|test| test.overrides.clone());
    let copies = all().filter(|test| test.overrides.is_none()).count();
    spend(copies, overrides.as_deref().map_or(0, overrides_bytes))?;
    for &index in members {
        tests[index].unit = Some(members[0]);
        tests[index].overrides.clone_from(&overrides);
    }
    Ok(())
}
