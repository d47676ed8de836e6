//! Which file of `src/` imports from which, with each re-export followed to where the thing is defined.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{UseTree, Visibility};

/// From the crate's root, such as `["guard", "read", "proof"]`.
type ModulePath = Vec<String>;

/// The paths that one file writes, as it writes them.
#[derive(Default)]
struct Written {
    used: Vec<Vec<String>>,
    exported: Vec<(String, Vec<String>)>,
}

impl Written {
    fn add(&mut self, tree: &UseTree, mut path: Vec<String>, is_export: bool) {
        let (name, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add(&step.tree, path, is_export);
            }
            UseTree::Group(group) => {
                return group
                    .items
                    .iter()
                    .for_each(|item| self.add(item, path.clone(), is_export));
            }
            UseTree::Glob(_) => return self.used.push(path),
            UseTree::Name(it) => (&it.ident, &it.ident),
            UseTree::Rename(it) => (&it.ident, &it.rename),
        };
        path.push(name.to_string());
        if is_export {
            self.exported.push((alias.to_string(), path));
        } else {
            self.used.push(path);
        }
    }
}

impl Visit<'_> for Written {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add(
            &item.tree,
            Vec::new(),
            !matches!(item.vis, Visibility::Inherited),
        );
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.used.push(
            path.segments
                .iter()
                .map(|step| step.ident.to_string())
                .collect(),
        );
        visit::visit_path(self, path);
    }

    /// `pub(super)` imports nothing.
    fn visit_visibility(&mut self, _: &Visibility) {}

    /// The only inline modules that import anything are tests.
    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}
}

pub struct Imports(BTreeMap<ModulePath, Written>);

impl Imports {
    /// Each file is given by its path under `src/`, with its text.
    pub fn of<'a>(files: impl Iterator<Item = (&'a Path, &'a str)>) -> Self {
        let mut modules = BTreeMap::new();
        for (path, text) in files {
            let stem = path.with_extension("");
            let mut module: ModulePath = stem
                .iter()
                .map(|step| step.to_string_lossy().into())
                .collect();
            module.retain(|step| step != "mod" && step != "lib");
            if !module
                .iter()
                .any(|step| step == "tests" || step == "testing")
            {
                let mut written = Written::default();
                written.visit_file(&syn::parse_file(text).unwrap());
                modules.insert(module, written);
            }
        }
        Self(modules)
    }

    /// The module that defines what `path` means in `module`.
    fn owner(&self, module: &[String], path: &[String]) -> ModulePath {
        let Some((step, rest)) = path.split_first() else {
            return module.to_vec();
        };
        let child = [module, std::slice::from_ref(step)].concat();
        let export = self.0[module]
            .exported
            .iter()
            .find(|(name, _)| name == step);
        match (step.as_str(), export) {
            ("crate", _) => self.owner(&[], rest),
            ("super", _) => self.owner(&module[..module.len() - 1], rest),
            ("self", _) => self.owner(module, rest),
            _ if self.0.contains_key(&child) => self.owner(&child, rest),
            (_, Some((_, source))) if source[0] != *step => self.owner(module, source),
            _ => module.to_vec(),
        }
    }

    /// Each file or subfolder that imports, directly or not, from a neighbour which imports from it.
    pub fn circles(&self) -> Vec<String> {
        let mut edges = BTreeMap::<String, BTreeSet<String>>::new();
        for (module, written) in &self.0 {
            for owner in written.used.iter().map(|path| self.owner(module, path)) {
                let shared = module
                    .iter()
                    .zip(&owner)
                    .take_while(|(a, b)| a == b)
                    .count();
                let neighbour = |path: &[String]| match path.get(..=shared) {
                    Some(steps) => steps.join("/"),
                    None => path.join("/") + "/mod",
                };
                if owner != *module {
                    edges
                        .entry(neighbour(module))
                        .or_default()
                        .insert(neighbour(&owner));
                }
            }
        }
        let reaches_itself = |start: &&String| {
            let mut reached = BTreeSet::new();
            let mut waiting = vec![*start];
            while let Some(node) = waiting.pop() {
                waiting.extend(
                    edges
                        .get(node)
                        .into_iter()
                        .flatten()
                        .filter(|&next| reached.insert(next)),
                );
            }
            reached.contains(start)
        };
        edges.keys().filter(reaches_itself).cloned().collect()
    }
}
