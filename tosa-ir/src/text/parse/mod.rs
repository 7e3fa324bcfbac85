//! From text to a verified graph.

mod constants;
mod region;

use std::borrow::Cow;
use std::collections::HashMap;

use constants::Constants;
use region::{Origins, RegionParser};

use super::tokens::{Tokens, skip_blanks};
use super::{Error, MAGIC, VERSION};
use crate::{Faults, Graph, RegionId};

/// Whether a file starts as TOSA text does, or as it does without its first line.
pub fn is_text(file: &[u8]) -> bool {
    let start = encoding_rs::UTF_8.decode(&file[..file.len().min(1 << 20)]).0;
    [MAGIC, "region"].iter().any(|word| skip_blanks(&start).starts_with(word))
}

/// The characters of a text or snapshot of a version that can be read.
pub fn decode(file: &[u8]) -> Result<Cow<'_, str>, Error> {
    let (text, _, false) = encoding_rs::UTF_8.decode(file) else { return Err(Error::Encoding) };
    // Only the first line is split into tokens, since a later version may have others.
    let first_line = skip_blanks(&text);
    let end = text.len() - first_line.len() + first_line.find(['\n', '\r']).unwrap_or(first_line.len());
    header(&mut Tokens::new(&text[..end])?)?;
    Ok(text)
}

fn header(tokens: &mut Tokens) -> Result<(), Error> {
    tokens.convert(&format!("`{MAGIC} {VERSION}` as the first line"), |token| (token == MAGIC).then_some(()))?;
    match tokens.number("a version")? {
        VERSION => Ok(()),
        other => Err(Error::Version(other)),
    }
}

/// Reads and verifies a graph. The entry region is the one named `main`, or else the first.
pub fn read(file: &[u8]) -> Result<Graph, Error> {
    let text = decode(file)?;
    let tokens = &mut Tokens::new(&text)?;
    header(tokens)?;

    // Regions and data are used before they are defined, so a first pass only finds the regions.
    let (mut constants, mut starts) = (Constants::default(), Vec::new());
    while !tokens.peek().is_empty() || starts.is_empty() {
        match tokens.take() {
            "data" => constants.define(tokens)?,
            keyword @ "region" => {
                starts.push((tokens.position, tokens.name()?));
                while !tokens.accept("}") {
                    if tokens.take().is_empty() {
                        return Err(tokens.error(keyword, "this region has no closing `}`"));
                    }
                }
            }
            other => return Err(tokens.unexpected(other, "`region` or `data`")),
        }
    }
    starts.sort_by_key(|(_, name)| name != "main");
    let mut ids = HashMap::new();
    for (index, (start, name)) in starts.iter().enumerate() {
        if ids.insert(name.clone(), RegionId::new(index)).is_some() {
            tokens.position = *start;
            return Err(tokens.error(tokens.peek(), format!("two regions are named {name:?}")));
        }
    }

    let (mut graph, mut origins) = (Graph { regions: Vec::new() }, Vec::new());
    for (start, _) in starts {
        tokens.position = start;
        let (region, its_origins) = RegionParser::new(tokens, &mut constants, &ids).parse()?;
        graph.regions.push(region);
        origins.push(its_origins);
    }
    match graph.verify() {
        Ok(()) => Ok(graph),
        Err(faults) => Err(Error::Invalid { faults: locate(faults, &graph, &origins, tokens), graph: Box::new(graph) }),
    }
}

/// Puts a line and a column before the place of each fault. One of the whole graph is at the entry region.
fn locate<'a>(mut faults: Faults, graph: &Graph, origins: &[Origins<'a>], tokens: &Tokens<'a>) -> Faults {
    let mut known = HashMap::new();
    for (index, (region, origins)) in graph.regions.iter().zip(origins).enumerate() {
        let within = if index == 0 { String::new() } else { format!(" in region {:?}", region.name) };
        for (operator, &token) in region.operators.iter().zip(&origins.operators) {
            known.entry(region.describe(operator) + &within).or_insert(token);
        }
        for (value, &token) in region.values.iter().zip(&origins.values) {
            known.insert(format!("tensor {:?}{within}", value.name), token);
        }
    }
    let places = tokens.places(faults.0.iter().map(|fault| *known.get(&fault.place).unwrap_or(&origins[0].name)));
    for (fault, (line, column)) in faults.0.iter_mut().zip(places) {
        fault.place = format!("line {line}, column {column}: {}", fault.place);
    }
    faults
}
