//! Reading tensors, and writing files whole or not at all.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::{Error, Tensor, TensorType, npy};

pub fn read_tensor(path: &Path, ty: &TensorType) -> Result<Tensor, Error> {
    read_npy(path, |file| npy::read(file, ty))
}

/// A tensor of whatever type the file states.
pub fn read_any_tensor(path: &Path) -> Result<Tensor, Error> {
    read_npy(path, npy::read_any)
}

fn read_npy(path: &Path, parse: impl FnOnce(&[u8]) -> Result<Tensor, npy::Error>) -> Result<Tensor, Error> {
    let read = || Ok::<_, Error>(parse(&fs::read(path)?)?);
    read().map_err(|error| Error::in_file(path, error))
}

pub fn make_folder(path: &Path) -> Result<(), Error> {
    fs::create_dir_all(path).map_err(|error| Error::in_file(path, error))
}

pub fn write_tensor(path: &Path, tensor: &Tensor) -> Result<(), Error> {
    write(path, |file| npy::write(tensor, file))
}

/// Writes beside `path` and then renames, so that a failure leaves an earlier file as it was.
pub fn write(path: &Path, contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Error> {
    let attempt = || {
        // A link's target is replaced, not the link; a device or pipe cannot be replaced at all.
        let (target, existing) = (path.canonicalize().unwrap_or_else(|_| path.into()), fs::metadata(path).ok());
        if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
            return contents(&mut fs::File::create(path)?);
        }
        let folder = target.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut draft = tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
        contents(&mut draft)?;
        if let Some(metadata) = existing {
            draft.as_file().set_permissions(metadata.permissions())?;
        }
        draft.persist(&target).map(drop).map_err(|failure| failure.error)
    };
    attempt().map_err(|error| Error::in_file(path, error))
}

/// Refuses to let a command replace a file that it reads.
pub fn protect(inputs: &[&Path], outputs: &[PathBuf]) -> Result<(), Error> {
    let inputs: HashSet<PathBuf> = inputs.iter().filter_map(|input| input.canonicalize().ok()).collect();
    match outputs.iter().find(|output| output.canonicalize().is_ok_and(|output| inputs.contains(&output))) {
        Some(output) => Err(Error::in_file(
            output,
            Error::Usage("is an input, and would be overwritten; name another output".into()),
        )),
        None => Ok(()),
    }
}
