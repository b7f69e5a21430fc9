//! Go's `-cover`: each process writes a profile, and a script joins the profiles.

use crate::framework::formats::files::SUPERVISE;
use crate::framework::{Bundle, Merge, join};

const MEASURING: [&str; 5] =
    ["cover", "covermode", "coverpkg", "coverprofile", "test.coverprofile"];

/// The flags that decide which packages there are. `go` wants `-C` first.
const LISTING: [&str; 4] = ["C", "mod", "modfile", "tags"];

/// Each flag of a command, with the value that it has if it takes one.
fn flags(command: &[String]) -> impl Iterator<Item = (&str, &str)> {
    command.iter().enumerate().filter_map(|(at, word)| {
        let flag = word.strip_prefix('-')?.trim_start_matches('-');
        Some(flag.split_once('=').unwrap_or((flag, command.get(at + 1).map_or("", String::as_str))))
    })
}

pub fn is_measured(command: &[String]) -> bool {
    flags(command).any(|flag| MEASURING.contains(&flag.0) && flag != ("cover", "false"))
}

pub fn bundle() -> Bundle {
    Bundle::of("testjobs-go", &[("measure.sh", include_str!("measure.sh")), SUPERVISE])
}

/// Makes a command that measures coverage deliver its profile. `flag` names the profile's file.
pub fn measure(command: &[String], flag: &str) -> Vec<String> {
    if !is_measured(command) {
        return command.to_vec();
    }
    join(&join(&["sh", "/testjobs-go/measure.sh"], command), &[format!("{flag}=TESTJOBS_PROFILE")])
}

/// `listed` has the arguments of the listing, and the packages in which it found tests. A plain run
/// counts the other packages too.
pub fn merge(command: &[String], listed: Option<(&[String], &[&str])>) -> Merge {
    let value = |name: &str| flags(command).filter(|it| it.0.ends_with(name)).last().map(|it| it.1);
    let profile =
        value("coverprofile").and_then(|it| it.rsplit('/').next()).unwrap_or("coverage.out");
    let (list_args, tested) = listed.unwrap_or_default();
    let is_value = |at: usize| {
        at > 0
            && LISTING.iter().any(|it| {
                list_args[at - 1].strip_prefix('-').map(|flag| flag.trim_start_matches('-'))
                    == Some(it)
            })
    };
    let words =
        list_args.iter().enumerate().filter(|&(at, word)| !word.starts_with('-') && !is_value(at));
    let mut packages: Vec<&str> = words.map(|(_, word)| word.as_str()).collect();
    let shared = LISTING.iter().filter_map(|name| {
        let (_, value) =
            flags(list_args).chain(flags(command)).filter(|it| it.0 == *name).last()?;
        // Build tags may be separated by spaces too.
        Some(format!(
            "-{name}={}",
            if *name == "tags" { value.replace(' ', ",") } else { value.to_owned() }
        ))
    });
    if packages.is_empty() && listed.is_some() {
        packages.push("./...");
    }
    let go =
        command.iter().find(|it| it.rsplit('/').next() == Some("go")).map_or("go", String::as_str);
    let ours = ["sh", "/testjobs-coverage/merge.sh", profile, go];
    let files = [
        ("merge.sh", include_str!("merge.sh")),
        ("send.sh", include_str!("send.sh")),
        ("packages", &packages.join("\n")),
        ("flags", &shared.collect::<Vec<_>>().join("\n")),
        ("tested", &tested.join("\n")),
    ];
    Merge::new(join(&ours, command), &files)
}
