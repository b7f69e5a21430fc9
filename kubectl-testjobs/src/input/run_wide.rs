//! The options that apply to a whole run, however many suites the run has.

use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::IfExists;
use super::options::Options;
use crate::model::{DriverPod, HistoryUse, Part, PartOverrides, Settings};

/// Copies each run-wide option that any suite states to all the suites, and refuses suites that
/// disagree. The flags are already overlaid, so a flag settles any disagreement. Each suite comes
/// with its file's name.
pub fn share(suites: &mut [(String, Options)]) -> Result<()> {
    macro_rules! share {
        ($($field:ident)*) => {$({
            let mut stated = suites.iter().filter_map(|(file, it)| Some((file, it.$field.as_ref()?)));
            let first = stated.next();
            if let Some(((a, _), (b, _))) = first.zip(stated.find(|it| Some(it.1) != first.map(|it| it.1))) {
                let flag = stringify!($field).replace('_', "-");
                bail!("{a} and {b} differ in --{flag}, which applies to the whole run: give that flag, or the same value in both");
            }
            let value = first.map(|(_, value)| value).cloned();
            for (_, options) in suites.iter_mut() {
                options.$field.clone_from(&value);
            }
        })*};
    }
    share!(
        workers parallelism timings start_timeout run_timeout infra_retries max_fail fail_on_flaky
        results_dir keep linger ttl record_ttl run_id if_exists
        history history_read_only quarantine max_retries source source_since watch
        driver_image driver_service_account
    );
    let (_, options) = &suites[0];
    ensure!(
        options.run_id.is_some() || options.if_exists.is_none_or(|then| then == IfExists::Fail),
        "--if-exists needs --run-id"
    );
    ensure!(
        options.history.is_some() || options.history_read_only != Some(true),
        "--history-read-only needs --history"
    );
    ensure!(
        options.source.is_some() || options.source_since.is_none(),
        "--source-since needs --source"
    );
    ensure!(options.source.is_some() || options.watch != Some(true), "--watch needs --source");
    let is_valid =
        |name: &String| (1..=200).contains(&name.len()) && !name.contains(char::is_control);
    // The usual cause of an empty name is a CI variable that is not set.
    ensure!(
        options.history.iter().all(is_valid),
        "--history takes a name of 1 to 200 bytes, on one line"
    );
    Ok(())
}

pub fn driver(options: &Options) -> Result<Option<DriverPod>> {
    let account = options.driver_service_account.clone();
    let Some(image) = options.driver_image.clone() else {
        ensure!(account.is_none(), "--driver-service-account needs --driver-image");
        return Ok(None);
    };
    super::pod::check_image(&image)?;
    Ok(Some(DriverPod {
        image,
        service_account: account.unwrap_or_else(|| "testjobs-driver".into()),
        bounds: Vec::new(),
    }))
}

/// Refuses tests that would run as the driver's service account, whose token could forge verdicts.
pub fn check_accounts(driver: &DriverPod, parts: &[Part]) -> Result<()> {
    for spec in parts.iter().map(|part| &part.template["spec"]) {
        let account = spec["serviceAccountName"]
            .as_str()
            .or(spec["serviceAccount"].as_str())
            .unwrap_or("default");
        ensure!(
            account != driver.service_account,
            "the tests and the driver cannot share the service account {account}, because a test \
             could then forge results: change --driver-service-account or --service-account"
        );
    }
    Ok(())
}

/// The settings that can differ between the parts of a run.
pub fn overrides(options: &Options) -> PartOverrides {
    let test_timeout = options.test_timeout.map(|period| period.0);
    PartOverrides { test_timeout, retries: options.retries, batch: options.batch }
}

pub fn settings(options: &Options, template_ttl: Option<Duration>) -> Settings {
    let default = Settings::default();
    Settings {
        parallelism: options.parallelism.unwrap_or(default.parallelism),
        workers: options.workers,
        test_timeout: options.test_timeout.map_or(default.test_timeout, |period| period.0),
        start_timeout: options.start_timeout.map_or(default.start_timeout, |period| period.0),
        run_timeout: options.run_timeout.map(|period| period.0),
        retries: options.retries.unwrap_or(default.retries),
        infra_retries: options.infra_retries.unwrap_or(default.infra_retries),
        max_fail: options.max_fail,
        fail_on_flaky: options.fail_on_flaky.unwrap_or(default.fail_on_flaky),
        batch: options.batch.unwrap_or(default.batch),
        keep: options.keep.unwrap_or(default.keep),
        linger: options.linger.map_or(default.linger, |period| period.0),
        ttl: options.ttl.map(|period| period.0).or(template_ttl).unwrap_or(default.ttl),
        record_ttl: options.record_ttl.map_or(default.record_ttl, |period| period.0),
        max_retries: options.max_retries,
        history: (options.history.clone())
            .map(|name| HistoryUse { name, read_only: options.history_read_only == Some(true) }),
        ..default
    }
}
