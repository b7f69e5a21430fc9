//! Ruby projects with `RSpec`. A Gemfile and a gemspec are programs, so only their literal text
//! counts.

use anyhow::Result;

use super::project::{Project, capture, lines, pattern};
use super::suite::{Chosen, Framework, Suite};
use super::version::{Images, Wanted, pep440_allows};
use super::{Detected, Language};

pub const LANGUAGE: Language = Language {
    manifests: &["Gemfile", "gems.rb", "*.gemspec"],
    frameworks: &[Framework::Rspec],
    detect,
    plan,
};

const IMAGES: Images = Images {
    language: "Ruby",
    repository: "ruby",
    tags: &["3.3", "3.4", "4.0", "3.2", "3.1", "3.0", "2.7", "2.6"],
    version_files: &[".ruby-version"],
    tool_names: &["ruby"],
    // A Gemfile that reads the version file demands that very release, so the tag keeps all of it.
    tag_of: |it| {
        capture(r"^(?:ruby-)?([0-9]+(?:\.[0-9]+){0,2})(?:-?p[0-9]+)?$", it).map(Into::into)
    },
    allows,
};

/// The notation of `RubyGems` differs from PEP 440 only in how it spells two operators.
fn allows(range: &str, version: &str) -> Option<bool> {
    range.split(',').try_fold(true, |all, bound| {
        let bound = match bound.trim().strip_prefix("~>").map(str::trim) {
            Some(least) if least.contains('.') => format!("~={least}"),
            Some(major) => format!("=={major}.*"),
            None => pattern(r"^\s*=?\s*([0-9])").replace(bound, "==$1").into_owned(),
        };
        Some(all && pep440_allows(&bound, version)?)
    })
}

/// The Gemfile and then the gemspecs, each with its text less the comments.
fn manifests(project: &Project) -> Result<Vec<(&str, String)>> {
    let files = LANGUAGE.manifests.iter().flat_map(|glob| project.matching(glob));
    let code = |text: String| lines(&text).collect::<Vec<_>>().join("\n");
    files.map(|file| Ok((file, code(project.text(file)?.unwrap_or_default())))).collect()
}

/// The file that shows that the project uses `RSpec`.
fn evidence<'a>(project: &'a Project, manifests: &[(&'a str, String)]) -> Option<&'a str> {
    let gem = pattern(r#"(?:gem|dependency)[\s(]*(?:["']|%q.)rspec(?:-core|-rails)?[^\w-]"#);
    let named = manifests.iter().find(|(_, text)| gem.is_match(text)).map(|(file, _)| *file);
    named.or_else(|| {
        project.matching(".rspec").chain(project.matching("spec/spec_helper.rb")).next()
    })
}

fn detect(project: &Project) -> Result<Detected> {
    let manifests = manifests(project)?;
    Ok(match evidence(project, &manifests) {
        Some(file) => Detected::Frameworks(vec![(Framework::Rspec, file.into())]),
        None => Detected::Nothing(format!(
            "{} does not name RSpec, the only Ruby framework that init knows",
            manifests[0].0
        )),
    })
}

fn plan(project: &Project, framework: Framework) -> Result<Suite> {
    let manifests = manifests(project)?;
    let mut doubts = Vec::new();
    let wanted = manifests.iter().filter_map(|(file, text)| wanted(file, text)).collect();
    let image = IMAGES.choose(project, wanted, &mut doubts)?;
    let (file, text) = &manifests[0];
    let setup = if file.ends_with(".gemspec") {
        doubts
            .push(format!("There is no Gemfile, so the gems of {file} get their latest versions."));
        let named = pattern(r#"_dependency[\s(]*(?:["']|%q.)([A-Za-z0-9][A-Za-z0-9_.-]*)"#);
        let named = named.captures_iter(text).map(|it| it.extract::<1>().1[0]);
        let gems: Vec<&str> = named.filter(|gem| *gem != "rspec").chain(["rspec"]).collect();
        let install = format!("gem install --no-document {}", gems.join(" "));
        Chosen::new(vec![install], format!("Installs the gems that {file} names."))
    } else if project.has_folder("vendor/cache") {
        let reason = format!("Installs the gems of {file} from vendor/cache.");
        Chosen::new(vec!["bundle install --local".into()], reason)
    } else {
        Chosen::new(vec!["bundle install".into()], format!("Installs the gems of {file}."))
    };
    if project.has("config/database.yml") {
        doubts
            .push("config/database.yml names a database, which the suite does not prepare.".into());
    }
    let reason = evidence(project, &manifests).map_or("--framework names it.".into(), |file| {
        format!("{file} shows that the tests use RSpec.")
    });
    let mut suite = Suite::new(image, setup, Chosen::new(framework, reason), doubts);
    if project.has_folder("vendor/bundle") {
        let path = Chosen::new("vendor/bundle".into(), "vendor/bundle holds installed gems.");
        suite.env.insert("BUNDLE_PATH".into(), path);
    }
    Ok(suite)
}

/// The range in a Gemfile's `ruby` line or a gemspec's `required_ruby_version`.
fn wanted(file: &str, text: &str) -> Option<Wanted> {
    let line =
        capture(r#"(?m)(?:^ruby[ (]+(?:["'])|required_ruby_version\s*=[^"'\n]*["'])(.*)"#, text)?;
    // Options such as `engine_version:` have versions too.
    let line = line.split(':').next()?;
    let bound = pattern(r#"(?:^|["',])\s*([<>=~!]*\s*[0-9]+(?:\.[0-9]+)*)"#);
    let bounds: Vec<&str> = bound.captures_iter(line).map(|it| it.extract::<1>().1[0]).collect();
    (!bounds.is_empty()).then(|| Wanted::Range { range: bounds.join(", "), file: file.into() })
}
