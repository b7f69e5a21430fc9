//! Writes a run's progress and results, for people and for programs.

mod failures;
mod html;
mod junit;
mod junit_cases;
mod lines;
mod markdown;
mod markup;
mod next_step;

mod contents;
pub mod coverage_files;
pub mod folder;
pub mod github;
pub mod ndjson;
mod output;
mod reporter;
mod start_up;
pub mod tables;
mod terminal;

pub use self::output::Output;
pub use self::reporter::Reporter;
pub use self::terminal::SETTING_UP;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Results;

    #[test]
    fn reports_are_written_without_holding_every_test_at_once() {
        let (mut run, mut whole) = (markup::sample_run(), Vec::new());
        let write_all = |run: &_, out: &mut Vec<u8>| {
            junit::write(run, out).unwrap();
            html::write(run, out).unwrap();
            serde_json::to_writer(out, run).unwrap();
        };
        write_all(&run, &mut whole);
        let (tests, mut piecemeal) = (run.tests.clone().into_vec(), Vec::new());
        run.tests = Results::made_by(tests.len(), move |position| tests[position].clone());

        write_all(&run, &mut piecemeal);

        assert!(matches!(run.tests.at(0), std::borrow::Cow::Owned(_)), "the tests were kept");
        assert_eq!(piecemeal, whole);
    }
}
