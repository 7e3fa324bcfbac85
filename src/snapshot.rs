//! Snapshots of lowerings: TOSA text with a digest for each large constant.

use tosa_ir::text;

use crate::diff::align;
use crate::{Error, Model};

impl Model {
    /// The lowering as text to keep under version control, the same on every run and platform.
    pub fn snapshot(&self) -> Result<String, Error> {
        Ok(text::snapshot(&*self.lower()?))
    }
}

/// The lines in which a `fresh` snapshot differs from a `stored` one, under their layers; empty if none does. What an
/// editor or git may change does not count: the encoding, line ends, spaces around a line, and empty lines.
pub fn snapshot_changes(stored: &[u8], fresh: &str) -> Result<String, Error> {
    let stored = text::decode(stored)?;
    let [before, after] = [&stored, fresh]
        .map(|text| Vec::from_iter(text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty())));
    let [old, new] = [&before, &after].map(|lines| lines.iter().map(|&(line, _)| line));
    let (mut changes, mut heading, mut searched) = (String::new(), "", 0);
    for [removed, added] in align::hunks(old, new) {
        let is_heading = |line: &&str| line.starts_with("at \"") || line.starts_with("region ");
        let passed = &after[std::mem::replace(&mut searched, added.start)..added.start];
        heading = passed.iter().map(|&(line, _)| line).rfind(is_heading).unwrap_or(heading);
        let number: usize = before.get(removed.start).or(before.last()).map_or(1, |&(_, number)| number);
        let layer = if heading.starts_with("at") { format!(", {heading}") } else { String::new() };
        changes += &format!("@ line {number}{layer}\n");
        changes.extend(before[removed].iter().map(|(line, _)| format!("- {line}\n")));
        changes.extend(after[added].iter().map(|(line, _)| format!("+ {line}\n")));
    }
    Ok(changes)
}
