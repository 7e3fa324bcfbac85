//! The `--report` of `check` and `bench`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;

use crate::cli::arguments::{Source, TargetChoice};
use crate::cli::files;
use crate::picture::{Overlay, Page};
use crate::tosa::Graph;
use crate::{CheckReport, Error, Model};

#[derive(Args)]
pub struct ReportFile {
    /// Write an HTML page that colours the graph by what was measured
    #[arg(long, value_name = "FILE.html", value_parser = html_file)]
    report: Option<PathBuf>,
}

fn html_file(text: &str) -> Result<PathBuf, &'static str> {
    let is_html = Path::new(text).extension().is_some_and(|ending| ending.eq_ignore_ascii_case("html"));
    is_html.then(|| text.into()).ok_or("expected a file that ends in .html")
}

/// A page that waits for its colours. It is made before the measuring, so that one too large is refused at once.
pub struct Draft<'a> {
    path: &'a Path,
    title: String,
    model: &'a Model,
    other: Option<Arc<Graph>>,
    page: Page,
}

impl ReportFile {
    /// `other` is a graph that takes the place of the model's own lowering, with its file.
    pub fn draft<'a>(
        &'a self,
        source: &Source,
        other: Option<(&Path, &Arc<Graph>)>,
        model: &'a Model,
        choice: &TargetChoice,
    ) -> Result<Option<Draft<'a>>, Error> {
        let Some(path) = &self.report else { return Ok(None) };
        files::protect(
            &Vec::from_iter(other.iter().map(|&(file, _)| file).chain([&*source.file])),
            self.report.as_slice(),
        )?;
        let other = other.map(|(_, graph)| graph.clone());
        let page = if other.is_some() { model.page(other.as_deref()) } else { choice.page(model) };
        Ok(Some(Draft { path, title: source.title(), model, other, page: page.map_err(|error| source.blame(error))? }))
    }
}

impl Draft<'_> {
    pub fn write(self, overlay: &Overlay) -> Result<(), Error> {
        files::write(self.path, |file| file.write_all(self.page.html(&self.title, Some(overlay)).as_bytes()))
    }

    pub fn write_check(mut self, report: &CheckReport) -> Result<(), Error> {
        if let Some(graph) = &self.other {
            // Only the check can tell which layer each of its operators belongs to.
            self.page = self.model.page(Some(&report.located(graph)))?;
        }
        let overlay = report.overlay(self.model);
        self.write(&overlay)
    }
}
