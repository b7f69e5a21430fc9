//! Generates `docs/suite.schema.json`.

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use crate::cli::reference::assert_generated;
use crate::input::options::Options;

/// Keys that are also accepted in another spelling. schemars does not see serde's aliases.
const ALIASES: [(&str, &str, &str); 6] = [
    ("", "binary", "binaries"),
    ("", "imagePullSecret", "imagePullSecrets"),
    ("", "label", "labels"),
    ("", "listArg", "listArgs"),
    ("/definitions/Test", "testTimeout", "timeout"),
    ("/definitions/Rule", "testTimeout", "timeout"),
];

fn tidy(schema: &mut Schema) {
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
    let Some(types) = schema.get("type").filter(|_| schema.get("enum").is_none()) else { return };
    let mut types = types.as_array().cloned().unwrap_or_else(|| vec![types.clone()]);
    // Text may be written without quotes, so it can look like a number or a boolean.
    if types.contains(&json!("string")) && schema.get("const").is_none() {
        types.extend([json!("number"), json!("boolean")]);
        schema.insert("type".into(), types.into());
    }
}

fn schema() -> Value {
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(tidy));
    let mut schema = settings.into_generator().into_root_schema_for::<Options>().to_value();
    schema["title"] = json!("A testjobs suite");
    for (place, key, alias) in ALIASES {
        let properties = &mut schema.pointer_mut(place).unwrap()["properties"];
        properties[alias] = json!({"$ref": format!("#{place}/properties/{key}")});
    }
    schema
}

#[test]
fn the_committed_schema_is_current() {
    assert_generated("suite.schema.json", &format!("{:#}\n", schema()));
}

#[test]
fn the_schema_has_exactly_the_keys_that_a_suite_may_have() {
    let schema = schema();
    for (place, body) in [
        ("", "?: 1"),
        ("/definitions/Test", "tests: [{?: 1}]"),
        ("/definitions/Rule", "overrides: [{?: 1}]"),
    ] {
        let refusal = super::suite(&body.replace('?', "zzz"), "").unwrap_err();
        let mut accepted: Vec<_> = refusal.split_once("one of: ").unwrap().1.split(", ").collect();
        accepted.sort_unstable();
        let described = schema.pointer(place).unwrap()["properties"].as_object().unwrap();
        assert_eq!(described.keys().collect::<Vec<_>>(), accepted);
    }
}
