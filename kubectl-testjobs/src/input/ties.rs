//! Finds the tests that must share a process, by `--together` and by the framework's own marks.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};

use crate::framework::Together;
use crate::model::{FrameworkConfig, Test};

/// A Job names its tests in an annotation, and a Job's annotations hold 256 KiB.
const MAX_TIED_TESTS: usize = 25_000;

#[derive(PartialEq, Eq, Hash)]
enum Bond<'a> {
    Scope(&'a str),
    Mark(&'a str),
}

/// Sets each test's `tie`, and gives tied tests the same overrides. `marks` has one for each test.
pub fn assign(
    tests: &mut [Test],
    marks: &[Option<String>],
    together: Option<Together>,
    framework: &FrameworkConfig,
) -> Result<()> {
    // Each test points to an earlier one of its set, or to itself if it is the first.
    let mut links: Vec<usize> = (0..tests.len()).collect();
    let mut first = HashMap::new();
    for (index, (test, mark)) in tests.iter().zip(marks).enumerate() {
        let scope =
            together.map(|together| Bond::Scope(framework.scope(together, test.selector())));
        for bond in scope.into_iter().chain(mark.as_deref().map(Bond::Mark)) {
            let other = *first.entry((&test.group, bond)).or_insert(index);
            let (a, b) = (root(&mut links, index), root(&mut links, other));
            links[a.max(b)] = a.min(b);
        }
    }
    let mut sets: HashMap<usize, Vec<usize>> = HashMap::new();
    for index in 0..tests.len() {
        let root = root(&mut links, index);
        if root != index {
            sets.entry(root).or_insert_with(|| vec![root]).push(index);
        }
    }
    let mut sets: Vec<Vec<usize>> = sets.into_values().collect();
    sets.sort_unstable();
    sets.iter().try_for_each(|members| tie(tests, members, framework))
}

fn root(links: &mut [usize], mut index: usize) -> usize {
    while links[index] != index {
        links[index] = links[links[index]];
        index = links[index];
    }
    index
}

fn tie(tests: &mut [Test], members: &[usize], framework: &FrameworkConfig) -> Result<()> {
    let all = || members.iter().map(|&index| &tests[index]);
    let bytes: usize = all().map(|test| test.selector().len() + 1).sum();
    ensure!(
        bytes <= framework.most_bytes() && members.len() <= MAX_TIED_TESTS,
        "{} tests are kept together with {:?}, and one Job takes at most {MAX_TIED_TESTS} tests \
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
            "{:?} and {:?} are kept together, so they cannot have different overrides",
            a.name,
            b.name
        );
    }
    let overrides = first.and_then(|test| test.overrides.clone());
    for &index in members {
        tests[index].tie = Some(members[0]);
        tests[index].overrides.clone_from(&overrides);
    }
    Ok(())
}
