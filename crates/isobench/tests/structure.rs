//! The rules of docs/architecture.md that the compiler does not hold.

#![allow(clippy::unwrap_used, reason = "the support functions are test code too")]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{ItemMod, ItemUse, UseTree};

/// The name of a crate's folder, then the names within it.
type Place = Vec<String>;

/// The paths that a module writes, outside its tests.
#[derive(Default)]
struct Paths(Vec<Place>);

impl Paths {
    fn add(&mut self, mut path: Place, tree: &UseTree) {
        match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add(path, &step.tree);
            }
            UseTree::Group(group) => return group.items.iter().for_each(|item| self.add(path.clone(), item)),
            UseTree::Name(name) => path.push(name.ident.to_string()),
            UseTree::Rename(name) => path.push(name.ident.to_string()),
            UseTree::Glob(_) => {}
        }
        self.0.push(path);
    }
}

impl Visit<'_> for Paths {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.add(Vec::new(), &item.tree);
    }

    fn visit_item_mod(&mut self, _: &ItemMod) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.0.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }
}

fn paths_in(source: &str) -> Vec<Place> {
    let mut paths = Paths::default();
    paths.visit_file(&syn::parse_file(source).unwrap());
    paths.0
}

fn read(folder: &Path, place: &Place, modules: &mut BTreeMap<Place, Vec<Place>>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_string_lossy().into_owned();
        let mut place = place.clone();
        place.extend(Some(name.clone()).filter(|name| !["lib", "main", "mod"].contains(&name.as_str())));
        if path.is_dir() {
            read(&path, &place, modules);
        } else if path.extension().is_some_and(|end| end == "rs") && name != "tests" {
            modules.insert(place, paths_in(&fs::read_to_string(path).unwrap()));
        }
    }
}

fn workspace() -> BTreeMap<Place, Vec<Place>> {
    let mut modules = BTreeMap::new();
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("..")).unwrap().flatten() {
        read(&entry.path().join("src"), &vec![entry.file_name().into_string().unwrap()], &mut modules);
    }
    modules
}

fn resolved(module: &Place, path: &Place) -> Place {
    let mut place = module.clone();
    for step in path {
        match step.as_str() {
            "crate" => place.truncate(1),
            "super" => _ = place.pop(),
            "self" => {}
            _ => place.push(step.clone()),
        }
    }
    place
}

/// The modules that their siblings lead back to. A module's children count as part of it.
fn in_circles(modules: &BTreeMap<Place, Vec<Place>>) -> Vec<String> {
    let uses: Vec<(&Place, Place)> = modules
        .iter()
        .flat_map(|(module, paths)| paths.iter().map(move |path| (module, resolved(module, path))))
        .collect();
    // What a parent imports, its children can import from it.
    let handed_on: BTreeMap<Place, &Place> = uses
        .iter()
        .filter(|(module, item)| {
            item.len() > module.len() + 1 && modules.contains_key(&item[..=module.len()])
        })
        .map(|(module, item)| ([&module[..], &item[item.len() - 1..]].concat(), item))
        .filter(|(name, _)| !modules.contains_key(name))
        .collect();
    let mut imports: BTreeMap<&[String], BTreeSet<&[String]>> = BTreeMap::new();
    for (module, item) in &uses {
        let item = handed_on.get(item).copied().unwrap_or(item);
        let fork = module.iter().zip(item).position(|(ours, theirs)| ours != theirs);
        if let Some(fork) = fork.filter(|fork| modules.contains_key(&item[..=*fork])) {
            imports.entry(&module[..=fork]).or_default().insert(&item[..=fork]);
        }
    }
    let leads_back = |start: &[String]| {
        let (mut seen, mut next) = (BTreeSet::new(), vec![start]);
        while let Some(module) = next.pop() {
            next.extend(imports.get(module).into_iter().flatten().filter(|other| seen.insert(**other)));
        }
        seen.contains(start)
    };
    imports.keys().filter(|module| leads_back(module)).map(|module| module.join("::")).collect()
}

#[test]
fn no_sibling_modules_import_each_other_in_a_circle() {
    let example = [
        ("x", "pub use b::B;"),
        ("x a", "use crate::B;"),
        ("x b", ""),
        ("x b c", "fn f() { super::super::a::g() }"),
        ("x d", "use crate::{a, b};"),
    ];
    let example =
        example.map(|(place, source)| (place.split(' ').map(String::from).collect(), paths_in(source)));
    assert_eq!(in_circles(&example.into()), ["x::a", "x::b"]);
    assert_eq!(in_circles(&workspace()), [""; 0]);
}

#[test]
fn untyped_json_and_the_command_line_stay_at_the_edges() {
    let edges = ["resctl::file", "store", "micro::file", "linux::journal", "isobench::cli::args_file"];
    let mut at_edges = 0;
    for (module, paths) in workspace() {
        let module = module.join("::");
        for path in paths {
            let has = |name: &str| path.iter().any(|step| step == name);
            let is_untyped = has("serde_json") && ["Value", "RawValue", "Map", "json"].into_iter().any(has);
            assert!(
                !is_untyped || edges.iter().any(|edge| module.starts_with(edge)),
                "{module} has {path:?}"
            );
            assert!(!has("Cli") || module.starts_with("isobench::cli"), "{module} has Cli");
            at_edges += usize::from(is_untyped);
        }
    }
    assert!(at_edges > 0);
}
