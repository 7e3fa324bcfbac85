//! Which files feed which inputs.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::Args;

use crate::cli::{archive, files};
use crate::{Error, InputSource, Port, Tensor};

#[derive(Args)]
pub struct Inputs {
    /// A .npy or .npz file, or a folder of them, for each input: in order, or as NAME=FILE. One .npz may hold all
    #[arg(long = "input", short = 'i', value_name = "[NAME=]FILE")]
    files: Vec<PathBuf>,
}

impl Inputs {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// The file of each port. Those without a name fill the remaining ports in order.
    fn paths(&self, ports: &[Port]) -> Result<Vec<&Path>, Error> {
        let list = || ports.iter().map(|port| format!("\n  {:?}: {}", port.name, port.ty)).collect::<String>();
        if let [only] = &self.files[..]
            && ports.len() > 1
            && holds_archives(only)
        {
            return Ok(vec![only; ports.len()]);
        }
        if self.files.len() != ports.len() {
            return Err(Error::Usage(format!(
                "expected {} --input, found {}; the inputs are:{}",
                ports.len(),
                self.files.len(),
                list()
            )));
        }
        let (mut named, mut unnamed) = (vec![None; ports.len()], Vec::new());
        for argument in &self.files {
            let text = argument.to_str().unwrap_or_default();
            let file_of =
                |(index, port): (usize, &Port)| Some((index, text.strip_prefix(&port.name)?.strip_prefix('=')?));
            match ports.iter().enumerate().find_map(file_of) {
                Some((index, file)) if named[index].is_none() => named[index] = Some(Path::new(file)),
                Some((index, _)) => return Err(Error::Usage(format!("input {:?} is given twice", ports[index].name))),
                None if text.contains('=') && !argument.exists() => {
                    return Err(Error::Usage(format!("{text} is no file, and names none of the inputs:{}", list())));
                }
                None => unnamed.push(argument.as_path()),
            }
        }
        let mut unnamed = unnamed.into_iter();
        Ok(named.into_iter().filter_map(|file| file.or_else(|| unnamed.next())).collect())
    }

    /// One set, or with folders one for each name in them, in order. A plain file then serves every set.
    pub fn sets(&self, ports: &[Port]) -> Result<Vec<InputSet>, Error> {
        let paths = self.paths(ports)?;
        let mut folders = BTreeSet::from_iter(paths.iter().copied());
        folders.retain(|path| path.is_dir());
        let Some(first) = folders.first() else {
            return Ok(vec![InputSet { name: None, files: paths.into_iter().map(PathBuf::from).collect() }]);
        };
        let names = input_files(first)?;
        for folder in folders.iter().skip(1) {
            if let Some(name) = input_files(folder)?.symmetric_difference(&names).next() {
                return Err(Error::Usage(format!(
                    "{name:?} is in only one of {first:?} and {folder:?}; add or remove it"
                )));
            }
        }
        let set = |name: OsString| {
            let files =
                paths.iter().map(|&path| if folders.contains(path) { path.join(&name) } else { path.into() }).collect();
            InputSet { name: Some(name), files }
        };
        Ok(names.into_iter().map(set).collect())
    }
}

/// The files of one inference.
pub struct InputSet {
    /// That of its files in their folders.
    pub name: Option<OsString>,
    pub files: Vec<PathBuf>,
}

impl InputSet {
    pub fn read(&self, ports: &[Port]) -> Result<Vec<Tensor>, Error> {
        let mut by_file: BTreeMap<&Path, Vec<(usize, &Port)>> = BTreeMap::new();
        self.files
            .iter()
            .zip(ports.iter().enumerate())
            .for_each(|(path, port)| by_file.entry(path).or_default().push(port));
        let mut tensors = BTreeMap::new();
        for (path, ports) in by_file {
            let read = match archive::is_archive(path) {
                true => archive::read_inputs(path, &ports)?,
                false => ports.iter().map(|(_, port)| files::read_tensor(path, &port.ty)).collect::<Result<_, _>>()?,
            };
            tensors.extend(ports.iter().map(|&(position, _)| position).zip(read));
        }
        Ok(tensors.into_values().collect())
    }
}

/// Sets that a check reads one at a time.
pub struct InputFiles {
    pub sets: Vec<InputSet>,
    pub ports: Vec<Port>,
}

impl InputSource for InputFiles {
    fn count(&self) -> usize {
        self.sets.len()
    }

    fn name(&self, index: usize) -> String {
        self.sets[index].name.as_ref().map_or("the given inputs".into(), |name| name.to_string_lossy().into())
    }

    fn read(&self, index: usize) -> Result<Vec<Tensor>, Error> {
        self.sets[index].read(&self.ports)
    }
}

/// A folder's tensors in the order that they were dumped in, which has `9` before `10`.
pub fn dump_files(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut files: Vec<PathBuf> = tensor_files(folder, ".npy")?.iter().map(|name| folder.join(name)).collect();
    alphanumeric_sort::sort_path_slice(&mut files);
    Ok(files)
}

fn holds_archives(path: &Path) -> bool {
    archive::is_archive(path)
        || input_files(path).is_ok_and(|names| names.iter().all(|name| archive::is_archive(name.as_ref())))
}

/// A folder's `.npy` files, or if it has none, its `.npz` files.
fn input_files(folder: &Path) -> Result<BTreeSet<OsString>, Error> {
    tensor_files(folder, ".npy").or_else(|error| tensor_files(folder, ".npz").map_err(|_| error))
}

/// The names of a folder's files with this ending, other than hidden ones.
fn tensor_files(folder: &Path, ending: &str) -> Result<BTreeSet<OsString>, Error> {
    let list =
        || std::fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<std::io::Result<BTreeSet<_>>>();
    let mut names = list().map_err(|error| Error::in_file(folder, error))?;
    names.retain(|name| {
        name.as_encoded_bytes().ends_with(ending.as_bytes()) && !name.as_encoded_bytes().starts_with(b".")
    });
    if names.is_empty() {
        Err(Error::in_file(folder, Error::Usage(format!("holds no {ending} file; name the folder that has them"))))
    } else {
        Ok(names)
    }
}
