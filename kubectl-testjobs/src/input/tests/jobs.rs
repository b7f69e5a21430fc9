use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use testjobs_common::policy::Policy;

use super::*;
use crate::model::Test;

#[test]
fn a_job_has_all_that_the_flags_ask_for() {
    let plan = flags(
        "--image shop:1 --test a --test 'b $(X)' --env A=1 --env-from-secret db --label team=shop \
         --requests cpu=100m --limits memory=1Gi --service-account tests --workdir /app \
         --image-pull-secret registry --image-pull-policy never --artifacts out \
         -- run --name={test}",
    );
    insta::assert_snapshot!(serde_saphyr::to_string(&job(&plan, &[1])).unwrap());
}

#[test]
fn the_default_policy_finds_nothing_to_change() {
    let made = job(&flags("--image i --test a"), &[0]);
    let mut admitted = made.clone();
    assert_eq!(Policy::default().enforce(&mut admitted), Ok(Vec::new()));
    assert_eq!(admitted, made);
}

#[test]
fn deadlines_outlast_every_test_of_the_job() {
    let job = job(&flags("--image i --test a --test b --test-timeout 20h"), &[0, 1]);
    let pod = job["spec"]["template"]["spec"]["activeDeadlineSeconds"].as_u64().unwrap();
    assert!(pod > 40 * 3600 + 5 * 60 + 30);
    assert!(job["spec"]["activeDeadlineSeconds"].as_u64().unwrap() > pod);
    assert_eq!(job["metadata"]["annotations"]["testjobs.dev/test-indexes"], "0,1");
}

/// Expands a word of a command as the kubelet does. Panics where the kubelet would look up a
/// variable.
fn expand(word: &Value) -> String {
    let parts: Vec<&str> = word.as_str().unwrap().split("$$").collect();
    assert!(!parts.iter().any(|part| part.contains('$')), "{word}");
    parts.join("$")
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_name_arrives_byte_for_byte(name in r"(\$|\(|\)|\{test\}|A|.|\n){1,12}") {
        let mut plan = flags("--image i --test x -- run ${test}$ {test}");
        std::sync::Arc::make_mut(&mut plan).tests = vec![Test::named(&name)];
        let container = container(&plan, 0);
        prop_assert_eq!(expand(&container["command"][1]), format!("${name}$"));
        prop_assert_eq!(&expand(&container["command"][2]), &name);
        prop_assert_eq!(expand(variable(&container, "TESTJOBS_TEST")), name);
    }
}
