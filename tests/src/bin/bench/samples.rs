//! Repeated measurements of one quantity.

use std::fmt;
use std::num::NonZeroUsize;

#[derive(Clone, Debug, Default)]
pub struct Samples(Vec<f64>);

impl FromIterator<f64> for Samples {
    fn from_iter<I: IntoIterator<Item = f64>>(samples: I) -> Self {
        Self(samples.into_iter().collect())
    }
}

impl Samples {
    pub fn of<T>(runs: &[T], quantity: impl Fn(&T) -> f64) -> Self {
        runs.iter().map(quantity).collect()
    }

    pub fn push(&mut self, sample: f64) {
        self.0.push(sample);
    }

    pub fn median(&self) -> f64 {
        let sorted = self.sorted();
        f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2])
    }

    /// Divides each sample by the sample of `other` from the same repeat, so that slow drift
    /// cancels out. The shorter series has its samples reused.
    pub fn ratio_to(&self, other: &Self) -> Self {
        let pairs = self.0.iter().cycle().zip(other.0.iter().cycle());
        pairs.take(self.0.len().max(other.0.len())).map(|(mine, theirs)| mine / theirs).collect()
    }

    /// Subtracts from each sample the sample of `other` from the same repeat.
    pub fn excess_over(&self, other: &Self) -> Self {
        self.0.iter().zip(&other.0).map(|(mine, theirs)| mine - theirs).collect()
    }

    /// Prints a line of the results.
    pub fn report(&self, label: &str) {
        println!("  {label:<64} {self}");
    }

    /// Prints a line of the results, and whether the median meets the target.
    pub fn judge(&self, label: &str, target: Target) {
        let (words, bound, met) = match target {
            Target::AtLeast(bound) => ("at least", bound, self.median() >= bound),
            Target::AtMost(bound) => ("at most", bound, self.median() <= bound),
        };
        let verdict = if met { "met" } else { "MISSED" };
        println!("  {label:<64} {self}; target {words} {bound}: {verdict}");
    }

    fn sorted(&self) -> Vec<f64> {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted
    }
}

impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sorted, median) = (self.sorted(), self.median());
        let digits = if median < 100.0 { 2 } else { 0 };
        if sorted.len() == 1 {
            return write!(f, "{median:.digits$} (one run)");
        }
        let (least, most) = (sorted[0], sorted[sorted.len() - 1]);
        write!(f, "{median:.digits$} ({least:.digits$} to {most:.digits$})")
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

/// How many times to run a variant, and a function that runs the variant once.
pub type Variant<'a, T> = (NonZeroUsize, &'a dyn Fn() -> T);

/// Runs the variants alternately, round after round, so that a drift in the machine's speed affects
/// all of them.
pub fn interleave<T, const N: usize>(ways: [Variant<'_, T>; N]) -> [Vec<T>; N] {
    let mut runs = [const { Vec::new() }; N];
    for round in 0..ways.iter().map(|(times, _)| times.get()).max().unwrap_or(0) {
        for ((times, way), runs) in ways.iter().zip(&mut runs) {
            if round < times.get() {
                runs.push(way());
            }
        }
    }
    runs
}

/// Like [`interleave`], for variants that give one number.
pub fn compare<const N: usize>(ways: [Variant<'_, f64>; N]) -> [Samples; N] {
    interleave(ways).map(Samples::from_iter)
}
