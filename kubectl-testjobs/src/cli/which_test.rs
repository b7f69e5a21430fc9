//! The run and the test that `debug` and `bisect` act on.

use super::which_run::RunBeforeTest;
use crate::journal::Ledger;
use crate::model::{Exit, Plan, TestId, Verdict};
use crate::runner::Session;
use crate::store::{Record, Vanished};

#[derive(Debug, clap::Args)]
pub struct TestArg {
    #[command(flatten)]
    run: RunBeforeTest,
    /// The test's name, as `status` shows it
    #[arg(allow_hyphen_values = true, required_unless_present = "last")]
    test: Option<String>,
}

impl TestArg {
    /// Of a test that was repeated, this is an iteration that failed. `command` is named in errors.
    pub async fn resolve(
        mut self,
        session: &Session,
        command: &str,
    ) -> anyhow::Result<(Record, Ledger, TestId)> {
        let (which, cluster) = (self.run.resolve(session, &mut self.test)?, session.cluster()?);
        let name = self.test.ok_or_else(|| Exit::BadInput.because("give the name of a test"))?;
        let (plan, ledger) = which.view(&cluster).await?.into_recorded(command).await?;
        let first = find(&plan, which.name(), &name)?;
        let has_failed = |&id: &TestId| {
            plan.test(id).name == name
                && ledger.outcomes(id).map(|it| it.verdict).any(Verdict::is_failure)
        };
        let (test, id) = (plan.ids().find(has_failed).unwrap_or(first), which.name().parse()?);
        Ok((Record::open(&cluster, &id).await?.ok_or(Vanished(id))?, ledger, test))
    }
}

/// The first iteration of the test with this name.
pub fn find(plan: &Plan, run: &str, name: &str) -> anyhow::Result<TestId> {
    plan.ids().find(|&id| plan.test(id).name == name).ok_or_else(|| {
        let near = plan.tests.iter().find(|test| test.name.contains(name));
        let hint = near.map(|test| format!("; did you mean {:?}?", test.name)).unwrap_or_default();
        Exit::BadInput.because(format!("run {run} has no test {name:?}{hint}"))
    })
}
