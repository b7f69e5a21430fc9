//! The rules that a namespace imposes on its pods, and Kubernetes quantities.

use std::collections::BTreeMap;

use serde::Deserialize;

/// The rules that a pod must meet to be admitted to the namespace.
#[derive(Clone, Debug, Default)]
pub struct NamespaceRules {
    /// Whether each pod must run as a user from the namespace's range, as on `OpenShift`.
    pub assigns_users: bool,
    pub bounds: Vec<Bounds>,
}

/// One entry of a `LimitRange`, with a quantity for each resource.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Bounds {
    /// `Container`, `Pod` or `PersistentVolumeClaim`.
    pub r#type: String,
    pub min: BTreeMap<String, String>,
    pub max: BTreeMap<String, String>,
    pub max_limit_request_ratio: BTreeMap<String, String>,
}

/// The value of a Kubernetes quantity.
pub fn amount(quantity: &str) -> Option<f64> {
    let number = quantity.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let scaled = |exponent: i32| format!("{number}e{exponent}").parse().ok();
    let binary = |power: i32| Some(number.parse::<f64>().ok()? * 1024_f64.powi(power));
    match &quantity[number.len()..] {
        "" => number.parse().ok(),
        "n" => scaled(-9),
        "u" => scaled(-6),
        "m" => scaled(-3),
        "k" => scaled(3),
        "M" => scaled(6),
        "G" => scaled(9),
        "T" => scaled(12),
        "P" => scaled(15),
        "E" => scaled(18),
        "Ki" => binary(1),
        "Mi" => binary(2),
        "Gi" => binary(3),
        "Ti" => binary(4),
        "Pi" => binary(5),
        "Ei" => binary(6),
        _ => None,
    }
}
