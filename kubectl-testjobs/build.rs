//! Finds the built-in frameworks, so that adding one takes no file but its own.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

const FOLDER: &str = "src/framework/builtin";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed={FOLDER}");
    let mut modules = Vec::new();
    for entry in fs::read_dir(Path::new(&env::var("CARGO_MANIFEST_DIR")?).join(FOLDER))? {
        let path = entry?.path();
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let file = if path.is_dir() { path.join("mod.rs") } else { path };
        if name != "mod" && file.is_file() && file.extension().is_some_and(|it| it == "rs") {
            modules.push((name, file.display().to_string()));
        }
    }
    modules.sort();
    let (mut source, mut list) = (String::new(), String::new());
    for (name, file) in modules {
        writeln!(source, "#[path = {file:?}]\npub mod {name};")?;
        write!(list, "{name}::FRAMEWORK, ")?;
    }
    writeln!(source, "pub const BUILT_IN: &[BuiltIn] = &[{list}];")?;
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("builtin.rs"), source)?)
}
