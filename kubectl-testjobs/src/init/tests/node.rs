use serde_json::{Value, json};

use super::{Files, Framework, Suite, doubts, error, plan, project};

fn suite(package: &Value, files: Files<'_>) -> Suite {
    super::suite(&[&[("package.json", package.to_string().as_str())], files].concat())
}

/// The set-up after the installation, the variables, the framework, its command and its listing.
fn summary(scripts: &Value) -> String {
    let suite = suite(&json!({"scripts": scripts}), &[("test/a.js", ""), ("test/unit/b.js", "")]);
    let env: Vec<String> =
        suite.env.iter().map(|(name, it)| format!("{name}={}", it.value)).collect();
    let parts = [
        suite.setup.value[1..].join(" && "),
        env.join(" "),
        suite.framework.value.to_string(),
        suite.command.join(" "),
        suite.list_args.join(" "),
    ];
    parts.join("|")
}

#[test]
fn wrappers_come_off_and_flags_stay() {
    for (script, expected) in [
        ("jest", "||jest||"),
        ("standard && npx jest --coverage src --bail", "||jest|jest --coverage|src"),
        ("jest --selectProjects a b -c test/a.js", "||jest|jest -c test/a.js|--selectProjects a b"),
        ("jest test/*.js", r"||jest||test/[^/]*\.js$"),
        ("NODE_OPTIONS=\"$NODE_OPTIONS --a\" jest", "|NODE_OPTIONS=--a|jest||"),
        (
            "node --a node_modules/jest/bin/jest.js -i",
            "||jest|node --a node_modules/jest/bin/jest.js -i|",
        ),
        ("react-scripts test --watchAll=false", "||jest|react-scripts test|"),
        ("dotenv -e .env -- vitest run", "||vitest|dotenv -e .env -- vitest run|"),
        ("tsc --noEmit; vitest run --project unit", "||vitest||--project unit"),
        ("mocha -R spec --bail --check-leaks test/", "||mocha|mocha -R spec --check-leaks|test/"),
        (
            "nyc -r text --require esm mocha -t 500 2>&1 | tee log",
            "||mocha|nyc -r text --require esm mocha -t 500|",
        ),
        ("export A=1 && ./node_modules/.bin/_mocha", "|A=1|mocha||"),
        ("mocha test/**/*.js", "||mocha||test/*/*.js"),
        ("mocha 'test/**/*.js' $FLAGS", "||mocha||test/**/*.js"),
        ("mocha test/a.js && mocha test/unit", "||mocha||test/a.js test/unit"),
        ("c8 --100 node --test --test-reporter spec", "||node|c8 --100 node|"),
        ("tsx --test test/*.js", "||node|node --import tsx|test/*.js"),
        (
            "tsc -p . && node --test dist/*.js && rm -r dist",
            "npm exec -c 'tsc -p .'||node||dist/*.js",
        ),
    ] {
        assert_eq!(summary(&json!({"test": script})), expected, "{script}");
    }
}

#[test]
fn scripts_are_followed_into_other_scripts() {
    for (scripts, expected) in [
        (
            json!({"test": "npm run lint && npm run unit -- --exit", "lint": "own-linter", "unit": "mocha"}),
            "||mocha|mocha --exit|",
        ),
        (
            json!({"pretest": "npm run build", "build": "tsc", "test": "yarn jest -i"}),
            "npm run build||jest|jest -i|",
        ),
        (
            json!({"test": "run-s test:*", "test:types": "tsc", "test:unit": "A=1 vitest"}),
            "|A=1|vitest||",
        ),
        (
            json!({"test": "cross-env A=1 pnpm unit -i", "unit": "jest", "posttest": "tsc"}),
            "|A=1|jest|jest -i|",
        ),
        (
            json!({"test": "nyc mocha", "posttest": "nyc check-coverage --lines 90"}),
            "||mocha|nyc --check-coverage --lines 90 mocha|",
        ),
        (
            json!({"test": "c8 mocha && npm run floor", "floor": "c8 report --check-coverage --100"}),
            "||mocha|c8 --check-coverage --100 mocha|",
        ),
    ] {
        assert_eq!(summary(&scripts), expected, "{scripts}");
    }
}

#[test]
fn what_is_left_out_is_said() {
    let script = "eslint . && TZ=UTC jest a && c8 $FLAGS jest --shard=1/2 && tsd";
    let said = doubts(&suite(&json!({"scripts": {"test": script}}), &[]));
    for part in ["`eslint .`, `TZ=UTC jest a`, `tsd`", "leaves out `c8 $FLAGS`", "`--shard=1/2`"] {
        assert!(said.contains(part), "{said}");
    }
    let unclear = json!({"scripts": {"test": "make check"}, "devDependencies": {"mocha": "1"}});
    assert!(doubts(&suite(&unclear, &[])).contains("`make check`"));
}

#[test]
fn a_script_that_cannot_be_used_is_refused() {
    for (script, cause) in [
        ("ava", "runs `ava`"),
        ("cd app && jest", "runs `cd app && jest`"),
        ("pnpm -r test", "runs `pnpm -r test`"),
        ("npm test", "calls itself"),
        ("jest 'a", "not closed"),
        ("jest && playwright test", "jest (package.json), playwright (package.json)"),
        (&"a;".repeat(2000), "limit of 1000"),
    ] {
        let package = json!({"scripts": {"test": script}, "devDependencies": {"jest": "1"}});
        let message = error(&[("package.json", &package.to_string())]);
        assert!(message.contains(cause) && message.contains("package.json"), "{message}");
    }
}

#[test]
fn a_build_runs_only_if_the_tests_import_its_output() {
    let package =
        json!({"name": "shop", "main": "dist/a.js", "scripts": {"build": "tsc", "test": "jest"}});
    for (import, builds) in
        [("..", true), ("../dist/b.js", true), ("shop", true), ("../src", false)]
    {
        let suite = suite(&package, &[("test/a.js", &format!("require('{import}')"))]);
        assert_eq!(suite.setup.value.contains(&"npm run build".into()), builds, "{import}");
    }
}

#[test]
fn the_package_manager_is_the_declared_one_or_the_lock_files() {
    for (declared, file, text, tool, install) in [
        (None, "README.md", "", "", "npm install"),
        (None, "package-lock.json", "", "", "npm ci"),
        (
            None,
            "pnpm-lock.yaml",
            "lockfileVersion: '6.0'",
            "pnpm@8",
            "pnpm install --frozen-lockfile",
        ),
        (None, "yarn.lock", "# yarn lockfile v1", "yarn@1", "yarn install --frozen-lockfile"),
        (
            Some("yarn@4.5.0+sha224.ab"),
            "yarn.lock",
            "",
            "@yarnpkg/cli-dist@4.5.0",
            "yarn install --immutable",
        ),
        (Some("yarn@3.1.0"), ".yarn/releases/yarn.cjs", "", "yarn@1", "yarn install"),
        (Some("pnpm@9.1.0"), "package-lock.json", "", "pnpm@9.1.0", "pnpm install"),
    ] {
        let package = json!({"packageManager": declared, "scripts": {"test": "jest"}});
        let steps = suite(&package, &[(file, text)]).setup.value;
        assert!(steps[0].contains(tool) && steps.last().unwrap() == install, "{steps:?}");
    }
}

#[test]
fn the_version_is_the_pinned_one_or_the_best_in_the_range() {
    let image = |engines: &str, volta: Option<&str>, files| {
        let package = json!({"engines": {"node": engines}, "volta": {"node": volta}, "scripts": {"test": "jest"}});
        suite(&package, files).image.value
    };
    assert_eq!(image(">= 0.10", None, &[]), "node:24");
    assert_eq!(image("^18.19 || ^20.5.0", None, &[]), "node:20");
    assert_eq!(image(">=18", Some("20.1.0"), &[]), "node:20.1.0");
    assert_eq!(image(">=18", Some("20.1.0"), &[(".nvmrc", "lts/Jod")]), "node:jod");
    assert_eq!(image(">=18", None, &[(".node-version", "v22")]), "node:22");
}

#[test]
fn playwrights_image_has_the_locked_version() {
    let package = r#"{"scripts": {"test": "jest", "e2e": "playwright test"}, "devDependencies": {"@playwright/test": "^1.40.0"}}"#;
    let with = |file, text| {
        plan(&project(&[("package.json", package), (file, text)]), Some(Framework::Playwright))
    };
    for (file, text) in [
        (
            "package-lock.json",
            r#"{"packages": {"node_modules/@playwright/test": {"version": "1.50.1"}}}"#,
        ),
        ("pnpm-lock.yaml", "packages:\n  '@playwright/test@1.50.1':\n"),
        ("yarn.lock", "\"@playwright/test@^1.40.0\":\n  version \"1.50.1\"\n"),
        (
            "yarn.lock",
            "__metadata:\n  version: 8\n\"@playwright/test@npm:^1.40.0\":\n  version: 1.50.1\n",
        ),
    ] {
        assert_eq!(
            with(file, text).unwrap().image.value,
            "mcr.microsoft.com/playwright:v1.50.1-noble"
        );
    }
    assert!(with("README.md", "").unwrap_err().to_string().contains("Add a lock file"));
}
