//! Adds the flags of `rerun RUN -- FLAGS` to the commands of a stored plan.

use anyhow::{Context, Error, Result, bail, ensure};

use crate::model::{FrameworkConfig, Plan};

const SHELLS: [&str; 5] = ["sh", "ash", "bash", "dash", "zsh"];

/// Adds `flags` to every command that the plan's tests use. Every error means bad input.
pub fn add_flags(plan: &mut Plan, flags: &[String]) -> Result<()> {
    let Some(first) = flags.first() else { return Ok(()) };
    ensure!(
        first.starts_with('-'),
        "{first} is not a flag. The words after -- are added to the run's command: to change that \
         command or choose other tests, use `kubectl testjobs run`"
    );
    for (position, part) in plan.parts.iter_mut().enumerate() {
        let mut commands = Vec::new();
        let mut uses_base = false;
        for test in plan.tests.iter_mut().filter(|test| test.part.0 == position) {
            match test.overrides.as_mut().and_then(|own| own.command.as_mut()) {
                Some(own) => commands.push(own),
                None => uses_base = true,
            }
        }
        commands.extend(uses_base.then_some(&mut part.command));
        let framework = part.framework.as_ref().filter(|it| !it.is_own());
        for command in commands {
            let extended = extend(command, flags, framework);
            *command = match &part.name {
                Some(name) => extended.with_context(|| format!("part {name}"))?,
                None => extended?,
            };
        }
    }
    Ok(())
}

fn extend(
    base: &[String],
    flags: &[String],
    framework: Option<&FrameworkConfig>,
) -> Result<Vec<String>> {
    let program = base.first().and_then(|it| it.rsplit('/').next()).unwrap_or_default();
    if SHELLS.contains(&program) && !passes_arguments_on(base) {
        bail!("the run's command is a shell script with no \"$@\", so flags would have no effect");
    }
    let mut base = base.to_vec();
    // npm keeps for itself any flags that come before its own `--`.
    if program == "npm" && !base.iter().any(|word| word == "--") {
        base.push("--".into());
    }
    let Some(framework) = framework else {
        ensure!(
            !base.is_empty(),
            "cannot add flags, since the run used the command of its image or pod template: give \
             the whole command to `kubectl testjobs run`"
        );
        return Ok([&base, flags].concat());
    };
    let command = framework.with_flags(&base, flags);
    framework.check(&command).map_err(Error::msg)?;
    Ok(command)
}

/// Whether a shell's command runs a file, or else has a script that uses all its arguments.
fn passes_arguments_on(shell: &[String]) -> bool {
    let is_inline = |it: &str| it.starts_with('-') && !it.starts_with("--") && it.ends_with('c');
    let inline = shell.windows(2).find(|pair| is_inline(&pair[0]));
    inline.is_none_or(|pair| ["$@", "$*", "${@", "${*"].iter().any(|it| pair[1].contains(it)))
}
