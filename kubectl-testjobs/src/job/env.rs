//! Gives a container the variables of `--env`, whose values are in the run's Secrets.

use serde_json::{Value, json};

use super::container::{self, named};
use crate::model::{
    Env, EnvPacker, EnvSecrets, EnvTooLarge, EnvValue, FrameworkConfig, Part, Plan,
};

/// Sets the variables of `env`. `secret_name` returns the name of the Secret at a position. The
/// kubelet expands nothing in a Secret's value, and the template's later variables and the command
/// can still refer to such a variable as `$(NAME)`.
pub fn set(container: &mut Value, env: &Env, secret_name: impl Fn(usize) -> String) {
    for (name, value) in &env.0 {
        let variable = match value {
            EnvValue::Plain(text) => json!({"name": name, "value": container::literal(text)}),
            EnvValue::Secret { secret, key } => {
                let place = json!({"name": secret_name(*secret), "key": key.to_string()});
                json!({"name": name, "valueFrom": {"secretKeyRef": place}})
            }
        };
        container::set_variable(container, name, &variable);
    }
}

/// Returns the part with its variables' values written into its template, as in records before
/// version 3. Returns `None` if `secrets` lacks a value.
pub fn inlined(part: &Part, secrets: &EnvSecrets) -> Option<Part> {
    let values = Env::plain(secrets.reveal(&part.env)?);
    let mut part = Part { env: Env::default(), ..part.clone() };
    let container = named(&mut part.template["spec"]["containers"], &part.container);
    set(container, &values, |_| unreachable!("every value is plain"));
    Some(part)
}

/// Moves variables' values from the plan of a record before version 3 into Secrets. Such a template
/// does not distinguish `--env` from its own variables, so every value that `--env` could have
/// written is moved.
pub fn move_to_secrets(plan: &mut Plan) -> Result<(), EnvTooLarge> {
    let mut packer = EnvPacker::default();
    for part in &mut plan.parts {
        let defaults: Vec<_> = part.framework.iter().flat_map(FrameworkConfig::env).collect();
        let container = named(&mut part.template["spec"]["containers"], &part.container);
        let variables = container.get_mut("env").map_or(&mut [][..], |all| container::list(all));
        let names: Vec<Value> = variables.iter().map(|it| it["name"].clone()).collect();
        let is_unique = |name: &str| names.iter().filter(|&other| other == name).count() == 1;
        for variable in variables {
            let Some((name, value)) = variable["name"].as_str().zip(variable["value"].as_str())
            else {
                continue;
            };
            let text = value.replace("$$", "$");
            let is_default = defaults.iter().any(|it| it.0 == name && it.1 == text);
            if container::literal(&text) == value && is_unique(name) && !is_default {
                part.env.0.insert(name.to_owned(), EnvValue::Plain(text));
                container::remove(variable, "value");
            }
        }
        packer.pack(&mut part.env)?;
    }
    for overrides in plan.tests.iter_mut().filter_map(|test| test.overrides.as_mut()) {
        packer.pack(&mut overrides.env)?;
    }
    plan.settings.env_secrets = packer.finish();
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Overrides, Test};

    #[test]
    fn an_old_plan_keeps_its_references_and_loses_its_values() {
        let env = Env::plain([("OWN".into(), "hush-own".into())].into());
        let overrides = Some(Box::new(Overrides { env, ..Overrides::default() }));
        let mut plan = Plan::new("shop:1", vec![Test { overrides, ..Test::named("a") }]);
        let env = json!([{"name": "A", "value": "hush-$$(B)"}, {"name": "URL", "value": "//$(A)"}]);
        plan.parts[0].template = json!({"spec": {"containers": [{"name": "test", "env": env}]}});
        let old = plan.parts[0].clone();

        move_to_secrets(&mut plan).unwrap();

        assert!(!format!("{:?}{:?}", plan.parts, plan.tests).contains("hush"));
        let secrets = &plan.settings.env_secrets;
        assert_eq!(secrets.values.as_deref().unwrap(), [["hush-$(B)", "hush-own"]]);
        assert_eq!(inlined(&plan.parts[0], secrets), Some(old));
    }
}
