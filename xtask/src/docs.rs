//! The manual's pages, for the checks that follow them as a reader would.

use std::fs;

use anyhow::Result;

use crate::paths;

/// The text of `docs/NAME`.
pub fn page(name: &str) -> Result<String> {
    Ok(fs::read_to_string(paths::root().join("docs").join(name))?)
}

/// That page's fenced blocks in one language.
pub fn code_blocks(name: &str, language: &str) -> Result<Vec<String>> {
    let text = page(name)?;
    let fenced = text.split("```").skip(1).step_by(2);
    let blocks = fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    Ok(blocks.map(str::to_owned).collect())
}
