//! Inputs from NumPy's `.npz` files.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use zip::ZipArchive;

use crate::{Error, Port, Tensor, npy};

/// More than any `.npy` header.
const HEADER_ROOM: u64 = 1 << 16;

pub fn is_archive(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "npz")
}

/// The array for each of `ports`, which come with their positions: the one with its name, or else the one that `numpy.savez`
/// numbered so. For a single port, the archive may also have just one array, of any name.
pub fn read_inputs(path: &Path, ports: &[(usize, &Port)]) -> Result<Vec<Tensor>, Error> {
    let open = || ZipArchive::new(BufReader::new(File::open(path)?)).map_err(damaged);
    let mut archive = open().map_err(|error| Error::in_file(path, error))?;
    let read = |&(position, port): &(usize, &Port)| {
        let numbered = format!("arr_{position}");
        let named = [&port.name, &numbered].into_iter().find_map(|name| archive.index_for_name(&format!("{name}.npy")));
        let Some(index) = named.or((ports.len() == 1 && archive.len() == 1).then_some(0)) else {
            let names: Vec<_> = archive.file_names().map(|name| name.replace(".npy", "")).collect();
            return Err(Error::Usage(format!("has no array {:?} or {numbered:?}, only {names:?}", port.name)));
        };
        // A small archive can unpack to anything. What is longer than this is refused by its header or its length.
        let mut array = archive.by_index(index).map_err(damaged)?.take(port.ty.bytes() as u64 + HEADER_ROOM);
        let mut file = Vec::new();
        array.read_to_end(&mut file).map_err(damaged)?;
        npy::read(&file, &port.ty)
            .map_err(|error| Error::OnInput { input: format!("input {:?}", port.name), error: Box::new(error.into()) })
    };
    ports.iter().map(read).collect::<Result<_, _>>().map_err(|error| Error::in_file(path, error))
}

fn damaged(cause: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("not a whole .npz file: {cause}"))
}
