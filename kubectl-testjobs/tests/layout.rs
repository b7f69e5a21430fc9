//! Holds the plugin's source to the layout that `docs/internals/architecture.md` describes.
#![allow(clippy::unwrap_used, reason = "helpers of tests fail as tests do")]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{Attribute, ItemMod, ItemUse, UseTree};

/// Each top-level module, with all that it may import. Those must stand above it.
const LAYERS: [(&str, &str); 19] = [
    ("model", ""),
    ("framework", "model"),
    ("journal", "model"),
    ("worker", "model framework"),
    ("job", "model framework journal worker"),
    ("source", "model"),
    ("input", "model framework job source"),
    ("init", "model framework source"),
    ("observe", "model job"),
    ("engine", "model framework journal worker job observe"),
    ("bisect", ""),
    ("console", "model"),
    ("k8s", "model job observe console"),
    ("store", "model journal job observe console k8s"),
    ("evidence", "model framework journal worker observe engine console k8s"),
    ("report", "model framework journal console evidence"),
    ("inspect", "model journal job observe engine console k8s store evidence report"),
    (
        "runner",
        "model framework journal worker job source input observe engine bisect console k8s store evidence report inspect",
    ),
    (
        "cli",
        "model framework journal job source input init observe engine bisect console k8s store evidence report runner inspect",
    ),
];

/// A module's path from the crate's root.
type Module = Vec<String>;

/// The paths that one file names outside its tests, from the crate's root.
#[derive(Default)]
struct SourceFile {
    module: Module,
    paths: Vec<Module>,
    /// What each imported name stands for.
    imports: BTreeMap<String, Module>,
    children: Vec<String>,
}

fn is_test_only(attributes: &[Attribute]) -> bool {
    let is_test =
        |list: &syn::MetaList| list.path.is_ident("cfg") && list.tokens.to_string() == "test";
    attributes.iter().any(|it| it.meta.require_list().is_ok_and(is_test))
}

impl SourceFile {
    fn add(&mut self, path: &[String]) -> Option<Module> {
        let ups = path.iter().take_while(|it| *it == "super").count();
        let absolute = match path.first()?.as_str() {
            "crate" => path[1..].to_vec(),
            "self" => [&self.module, &path[1..]].concat(),
            "super" => [&self.module[..self.module.len() - ups], &path[ups..]].concat(),
            _ => return None,
        };
        self.paths.push(absolute.clone());
        Some(absolute)
    }

    fn add_tree(&mut self, prefix: &[String], tree: &UseTree) {
        let with = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        match tree {
            UseTree::Path(path) => self.add_tree(&with(&path.ident), &path.tree),
            UseTree::Group(group) => group.items.iter().for_each(|it| self.add_tree(prefix, it)),
            UseTree::Glob(_) => _ = self.add(prefix),
            UseTree::Name(syn::UseName { ident })
            | UseTree::Rename(syn::UseRename { ident, .. }) => {
                let path = self.add(&with(ident));
                self.imports.extend(path.map(|path| (ident.to_string(), path)));
            }
        }
    }
}

impl Visit<'_> for SourceFile {
    fn visit_item_use(&mut self, item: &ItemUse) {
        if !is_test_only(&item.attrs) {
            self.add_tree(&[], &item.tree);
        }
    }

    fn visit_item_mod(&mut self, item: &ItemMod) {
        if !is_test_only(&item.attrs) {
            self.children.push(item.ident.to_string());
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let names: Vec<String> = path.segments.iter().map(|it| it.ident.to_string()).collect();
        if names.len() > 1 {
            self.add(&names);
        }
        visit::visit_path(self, path);
    }
}

/// Reads a module and all below it.
fn read(module: Module, sources: &mut BTreeMap<Module, SourceFile>) {
    let stem = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module.join("/"));
    let files = [stem.with_extension("rs"), stem.join("mod.rs"), stem.join("lib.rs")];
    let text = files.iter().find_map(|file| fs::read_to_string(file).ok()).unwrap();
    let mut source = SourceFile { module: module.clone(), ..SourceFile::default() };
    source.visit_file(&syn::parse_file(&text).unwrap());
    for child in &source.children {
        read([&module[..], std::slice::from_ref(child)].concat(), sources);
    }
    sources.insert(module, source);
}

/// The file that defines what a path names, through any re-exports.
fn file_of(path: &[String], sources: &BTreeMap<Module, SourceFile>) -> Module {
    let length = (0..=path.len()).rfind(|&length| sources.contains_key(&path[..length])).unwrap();
    match path.get(length).and_then(|name| sources[&path[..length]].imports.get(name)) {
        Some(origin) if origin != path && path[length] != "self" => file_of(origin, sources),
        _ => path[..length].to_vec(),
    }
}

/// For each file, the others that it uses. A file is part of the modules above it, and may use those.
fn imports() -> BTreeMap<Module, BTreeSet<Module>> {
    let mut sources = BTreeMap::new();
    read(Vec::new(), &mut sources);
    let used = |source: &SourceFile| {
        let files = source.paths.iter().map(|path| file_of(path, &sources));
        files.filter(|file| !source.module.starts_with(file)).collect()
    };
    sources.iter().map(|(module, source)| (module.clone(), used(source))).collect()
}

#[test]
fn a_module_imports_only_what_its_layer_allows() {
    for (position, (name, allowed)) in LAYERS.iter().enumerate() {
        let is_above = |other| LAYERS[..position].iter().any(|(above, _)| *above == other);
        assert!(allowed.split_whitespace().all(is_above), "{name} may import a module below it");
    }
    let mut wrong = Vec::new();
    for (file, used) in imports().into_iter().filter(|(file, _)| !file.is_empty()) {
        let (_, allowed) = LAYERS.iter().find(|(name, _)| *name == file[0]).expect("a known layer");
        let forbidden =
            |it: &&Module| it[0] != file[0] && !allowed.split(' ').any(|name| name == it[0]);
        wrong.extend(
            used.iter()
                .filter(forbidden)
                .map(|it| format!("{} uses {}", file.join("/"), it.join("/"))),
        );
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn no_files_import_one_another_in_a_circle() {
    let mut left = imports();
    assert!(left.values().any(|used| !used.is_empty()));
    // What is left when every file that starts or ends a chain has been taken away.
    loop {
        let before = left.clone();
        left.retain(|file, used| {
            used.iter().any(|it| before.contains_key(it))
                && before.values().any(|it| it.contains(file))
        });
        if left.len() == before.len() {
            break;
        }
    }
    let circle: Vec<String> = left.keys().map(|file| file.join("/")).collect();
    assert!(circle.is_empty(), "{circle:#?}");
}
