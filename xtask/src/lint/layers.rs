//! Checks that each module names only the layers below it.

use std::path::Path;

use anyhow::{Result, ensure};

use super::references::{self, Reference, Target};
use crate::paths;

/// The layers of one crate.
struct Layers {
    /// The crate's root file.
    root: &'static str,
    /// The top-level modules, lowest first. Those that share a layer may name each other.
    order: &'static [&'static [&'static str]],
    /// Modules, each with the lower ones that it must not name either.
    barred: &'static [(&'static str, &'static [&'static str])],
}

#[rustfmt::skip]
const CRATES: &[Layers] = &[
    Layers {
        root: "kernel-prof/src/lib.rs",
        order: &[
            &["error"],
            &["sync"],
            &["abi"],
            &["format"],
            &["kernel"],
            &["arch"],
            &["walk"],
            &["store"],
            &["capture"],
            &["drain"],
            &["session"],
            &["tracer"],
            &["profiler"],
            &["device"],
        ],
        // The interrupt's side and the reader's meet only in the store.
        barred: &[("drain", &["capture", "walk"]), ("session", &["capture"])],
    },
    Layers {
        root: "prof-user/src/lib.rs",
        order: &[
            &["failure", "files", "inputs", "number", "output", "raw_mode", "signals", "terminal"],
            &["capture"],
            &["sources"],
            &["decode"],
            &["binary"],
            &["model"],
            &["emulated"],
            &["render"],
            &["guest"],
            &["cli"],
        ],
        // The model does not know where a capture came from, or in which format.
        barred: &[("model", &["sources", "decode"])],
    },
];

/// Checks both crates.
pub fn check() -> Result<()> {
    let mut complaints = Vec::new();
    for layers in CRATES {
        complaints.extend(layers.complaints(paths::root())?);
    }
    ensure!(
        complaints.is_empty(),
        "\n{}\nhelp: the layers are in {}",
        complaints.join("\n"),
        file!()
    );
    Ok(())
}

impl Layers {
    fn complaints(&self, checkout: &Path) -> Result<Vec<String>> {
        let found = references::read(&checkout.join(self.root))?;
        let unplaced = found.modules.iter().filter(|module| self.rank(module).is_none());
        let mut complaints: Vec<String> =
            unplaced.map(|module| format!("{}: `{module}` is in no layer", self.root)).collect();
        for Reference { file, line, from, to } in &found.references {
            let file = file.strip_prefix(checkout).unwrap_or(file).display();
            let fault = self.fault(from, to);
            complaints.extend(fault.map(|fault| format!("{file}:{line}: `{from}` names {fault}")));
        }
        complaints.dedup();
        Ok(complaints)
    }

    fn fault(&self, from: &str, to: &Target) -> Option<String> {
        let to = match to {
            Target::Module(to) => to.as_str(),
            Target::RootItem(name) => return Some(format!("`{name}`, which is in no layer")),
            Target::WholeRoot => return Some("the whole crate, which hides what it uses".into()),
        };
        if self.barred.iter().any(|(module, barred)| *module == from && barred.contains(&to)) {
            return Some(format!("`{to}`, which it must not know of"));
        }
        (self.rank(to)? > self.rank(from)?).then(|| format!("`{to}`, which is above it"))
    }

    fn rank(&self, module: &str) -> Option<usize> {
        self.order.iter().position(|layer| layer.contains(&module))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    const LAYERS: Layers = Layers {
        root: "lib.rs",
        order: &[&["base"], &["low", "twin"], &["high"]],
        barred: &[("twin", &["base"])],
    };
    const ROOT: &str = "mod base {} mod low; mod twin {} mod high { #[macro_export] macro_rules! shout { () => {} } }
        pub use high::{Top, deep::Thing as Renamed}; pub use crate::base::Bottom; struct Loose;";

    /// The complaints about a crate whose `low::inner` holds `code`.
    fn complaints(root: &str, code: &str) -> Vec<String> {
        let directory = tempfile::tempdir().unwrap();
        fs::create_dir(directory.path().join("low")).unwrap();
        for (file, text) in [("lib.rs", root), ("low.rs", "mod inner;"), ("low/inner.rs", code)] {
            fs::write(directory.path().join(file), text).unwrap();
        }
        LAYERS.complaints(directory.path()).unwrap()
    }

    #[test]
    fn planted_upward_import_is_found_however_it_is_written() {
        for code in [
            "use crate::high::Top;",
            "use crate::{base::Bottom, high::{self, *}};",
            "use crate::Top;",
            "use crate::Renamed as Other;",
            "use super::super::high;",
            "mod deeper { use super::super::super::Top; }",
            "fn f(_: Vec<crate::high::Top>) {}",
            "fn f() { let _ = <u8 as crate::Top>::new(); }",
            "fn f() { assert!(matches!(x, crate::high::Top::One)); }",
            "fn f() { crate::shout!(); }",
            "macro_rules! m { () => { $crate::high::f() } }",
            "macro_rules! m { () => { use $crate::{Bottom, high::f}; } }",
            "#[cfg(not(test))] use crate::high;",
        ] {
            let expected = ["low/inner.rs:2: `low` names `high`, which is above it"];
            assert_eq!(complaints(ROOT, &format!("\n{code}")), expected, "{code}");
        }
    }

    #[test]
    fn downward_imports_text_and_tests_pass() {
        let code = r#"
            use crate::{Bottom, base::*, twin};
            use super::high;
            /// See [`crate::high`].
            pub(crate) const TEXT: &str = "crate::high"; // crate::high
            macro_rules! m { () => { pub(crate) fn f() {} } }
            #[cfg(test)] mod tests { use crate::high; }
            #[cfg(all(test, unix))] mod more_tests;"#;
        assert_eq!(complaints(ROOT, code), [""; 0]);
    }

    #[test]
    fn file_of_another_platform_is_read_too() {
        let twin = r#"#[cfg_attr(windows, path = "low/inner.rs")] mod twin;"#;
        let found = complaints(&ROOT.replace("mod twin {}", twin), "use crate::high;");
        assert!(found[1].ends_with("`twin` names `high`, which is above it"), "{found:?}");
    }

    #[test]
    fn module_in_no_layer_is_found() {
        assert_eq!(
            complaints(&format!("{ROOT} mod stray {{}}"), ""),
            ["lib.rs: `stray` is in no layer"]
        );
    }

    #[test]
    fn barred_module_and_ways_around_the_check_are_found() {
        let barred = complaints(&ROOT.replace("twin {}", "twin { use crate::Bottom; }"), "");
        assert_eq!(barred, ["lib.rs:1: `twin` names `base`, which it must not know of"]);
        for code in
            ["use crate::*;", "use crate as all;", "use crate::{self as all};", "use crate::Loose;"]
        {
            assert_eq!(complaints(ROOT, code).len(), 1, "{code}");
        }
    }
}
