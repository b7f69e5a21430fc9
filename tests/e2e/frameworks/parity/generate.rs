//! Generates a suite from a seed, independently of any framework's syntax.

use std::fmt;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use testjobs_tests::Suite;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framework {
    Pytest,
    Jest,
    Vitest,
    Mocha,
    Playwright,
    /// `go test` in each pod.
    Go,
    /// Programs from `go test -c`, which cost a pod much less.
    GoBinaries,
}

impl Framework {
    /// The value of `--framework`.
    pub fn flag(self) -> &'static str {
        match self {
            Self::Pytest => "pytest",
            Self::Jest => "jest",
            Self::Vitest => "vitest",
            Self::Mocha => "mocha",
            Self::Playwright => "playwright",
            Self::Go | Self::GoBinaries => "go",
        }
    }

    /// Whether a test is a whole file, whose functions are its cases.
    pub fn has_cases(self) -> bool {
        self.image() == Suite::Javascript
    }

    pub fn image(self) -> Suite {
        match self {
            Self::Pytest => Suite::Pytest,
            Self::Jest | Self::Vitest | Self::Mocha => Suite::Javascript,
            Self::Playwright => Suite::Playwright,
            Self::Go | Self::GoBinaries => Suite::Go,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Behaviour {
    Passes,
    Skips,
    Fails,
    FailsInSetUp,
    FailsInTeardown,
    Crashes,
    Hangs,
    /// Ends its process at once, with this code.
    Exits(u8),
    /// Passes, and makes the teardown that its file shares fail. In Go, that is `TestMain`.
    SpoilsSharedTeardown,
    /// Passes, and makes its process fail after the last test.
    FailsAtExit,
}

/// The weight with which each fault is drawn. A hang costs minutes of waiting, so hangs are rare.
const FAULTS: [(Behaviour, u32); 11] = [
    (Behaviour::Fails, 3),
    (Behaviour::FailsInSetUp, 2),
    (Behaviour::FailsInTeardown, 2),
    (Behaviour::Crashes, 3),
    (Behaviour::Hangs, 1),
    (Behaviour::Exits(0), 4),
    (Behaviour::Exits(1), 1),
    (Behaviour::Exits(2), 1),
    (Behaviour::Exits(5), 1),
    (Behaviour::SpoilsSharedTeardown, 4),
    (Behaviour::FailsAtExit, 4),
];

/// The weight of each number of faults in a suite. A single fault is the most telling, because no
/// other fault keeps the run red if the plugin loses it.
const FAULT_COUNTS: [(usize, u32); 4] = [(0, 3), (1, 10), (2, 5), (3, 2)];

pub struct Generated {
    pub framework: Framework,
    pub files: Vec<File>,
    /// The value of `--batch`.
    pub batch: &'static str,
    /// The value of `--workers`.
    pub workers: u8,
}

/// A test file, which in Go is also a package.
pub struct File {
    pub name: &'static str,
    /// The file prints text without a newline before its first test, and again after its last test.
    pub noisy: bool,
    pub functions: Vec<Function>,
}

/// A test function, which in Jest, Vitest and Mocha is a case.
pub struct Function {
    /// Unique in the suite.
    pub number: usize,
    pub behaviour: Behaviour,
}

/// The thing that gets a verdict from testjobs: a function, or a whole file of cases.
pub struct Test<'a> {
    pub name: String,
    pub file: &'a File,
    pub functions: &'a [Function],
}

impl Generated {
    pub fn from_seed(seed: u64) -> Self {
        let rng = &mut StdRng::seed_from_u64(seed);
        let framework = match seed % 3 {
            0 => Framework::Pytest,
            1 => match seed / 3 % 4 {
                0 => Framework::Jest,
                1 => Framework::Vitest,
                2 => Framework::Mocha,
                _ => Framework::Playwright,
            },
            _ if seed % 15 == 14 => Framework::Go,
            _ => Framework::GoBinaries,
        };
        let harmless =
            |_| if rng.random_ratio(1, 5) { Behaviour::Skips } else { Behaviour::Passes };
        let mut behaviours: Vec<_> = (0..8).map(harmless).collect();
        behaviours.truncate(rng.random_range(3..=8));
        for _ in 0..weighted(rng, &FAULT_COUNTS) {
            let index = rng.random_range(0..behaviours.len());
            behaviours[index] = weighted(rng, &FAULTS);
        }

        let names = &["cart", "stock", "tax"][..rng.random_range(2..=3)];
        let file = |&name| File { name, noisy: rng.random_ratio(1, 4), functions: Vec::new() };
        let mut files: Vec<_> = names.iter().map(file).collect();
        for (number, behaviour) in behaviours.into_iter().enumerate() {
            let index =
                if number < files.len() { number } else { rng.random_range(0..files.len()) };
            files[index].functions.push(Function { number, behaviour });
        }
        let batch = ["2", "3", "8", "8", "auto"].choose(rng).unwrap();
        Self { framework, files, batch, workers: rng.random_range(1..=2) }
    }

    pub fn hangs(&self) -> bool {
        self.files.iter().any(|file| file.has(Behaviour::Hangs))
    }

    pub fn tests(&self) -> Vec<Test<'_>> {
        let size = if self.framework.has_cases() { usize::MAX } else { 1 };
        let mut tests = Vec::new();
        for file in &self.files {
            for functions in file.functions.chunks(size) {
                let (stem, number) = (file.name, functions[0].number);
                let name = match self.framework {
                    Framework::Pytest => format!("test_{stem}.py::test_{number}"),
                    Framework::Jest | Framework::Vitest | Framework::Mocha => {
                        format!("{stem}.test.js")
                    }
                    Framework::Playwright => format!("{stem}.test.js › case {number}"),
                    Framework::Go => format!("shop/{stem}::Test{number}"),
                    Framework::GoBinaries => format!("{stem}.test::Test{number}"),
                };
                tests.push(Test { name, file, functions });
            }
        }
        tests
    }
}

impl File {
    pub fn has(&self, behaviour: Behaviour) -> bool {
        self.functions.iter().any(|function| function.behaviour == behaviour)
    }
}

impl fmt::Display for Generated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.framework)?;
        self.files.iter().try_for_each(|file| {
            let behaviours: Vec<_> = file.functions.iter().map(|it| it.behaviour).collect();
            write!(f, " {}{behaviours:?}", if file.noisy { "noisy" } else { "" })
        })
    }
}

fn weighted<T: Copy>(rng: &mut StdRng, choices: &[(T, u32)]) -> T {
    choices.choose_weighted(rng, |(_, weight)| *weight).unwrap().0
}
