//! NumPy's `.npy` files. Types that NumPy lacks are spelled as Arm's reference model spells them.

use std::io::{self, Write};

use npyz::{Endianness, NpyHeader, Order};

use crate::{DType, DataError, Shape, Tensor, TensorType};

const MAGIC: &[u8] = b"\x93NUMPY";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("not a .npy file: {0}")]
    Header(#[source] io::Error),
    #[error("expected {expected}, found {found}")]
    Type { expected: TensorType, found: String },
    #[error("no tensor has elements of type {0}")]
    Element(String),
    #[error("damaged .npy file: {0}")]
    Data(#[from] DataError),
}

/// NumPy's kind letter for a type; the size is [`DType::size`].
fn kind(dtype: DType) -> char {
    match dtype {
        DType::Bool => 'b',
        DType::I4 | DType::I8 | DType::I16 | DType::I32 | DType::I48 | DType::I64 | DType::Shape => 'i',
        DType::U8 | DType::F8E5M2 => 'u',
        DType::F16 | DType::F32 => 'f',
        DType::BF16 | DType::F8E4M3 => 'V',
    }
}

/// Whether NumPy's `kind` can stand for `dtype`: floats that NumPy lacks travel as raw or unsigned bits.
fn stands_for(found: char, dtype: DType) -> bool {
    found == kind(dtype) || (matches!(dtype, DType::BF16 | DType::F8E4M3 | DType::F8E5M2) && "Vu".contains(found))
}

/// Takes the header off the front of a file. The parser trusts its length, its nesting and its extents, so those are
/// checked first.
fn header(file: &mut &[u8]) -> io::Result<NpyHeader> {
    /// NumPy's own limit.
    const MAX_LENGTH: usize = 10_000;
    /// The dictionary, the shape, and room for a type such as `M8[ns]`.
    const MAX_BRACKETS: usize = 4;
    let fail = |cause: &str| Err(io::Error::new(io::ErrorKind::InvalidData, cause));
    let (length, rest) = match file.strip_prefix(MAGIC) {
        Some(&[1, _, a, b, ref rest @ ..]) => (u16::from_le_bytes([a, b]).into(), rest),
        Some(&[_, _, a, b, c, d, ref rest @ ..]) => (u32::from_le_bytes([a, b, c, d]) as usize, rest),
        Some(_) => return fail("its header is cut short"),
        None if file.starts_with(b"PK") => return fail("it is a .npz or another zip archive"),
        None => return fail(crate::stand_in(file).unwrap_or("it does not start with NumPy's mark")),
    };
    let Some(text) = rest.get(..length).map(String::from_utf8_lossy) else { return fail("its header is cut short") };
    if length > MAX_LENGTH || text.matches(['{', '[', '(']).count() > MAX_BRACKETS {
        return fail("its header describes records, or no plain array");
    }
    let mut numbers = text.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
    if numbers.try_fold(1i64, |product, digits| product.checked_mul(digits.parse::<i64>().ok()?.max(1))).is_none() {
        return fail("the size of its array overflows");
    }
    NpyHeader::from_reader(file)
}

/// Reads a file that must hold a tensor of type `expected`, in either byte order and either memory order.
pub fn read(mut file: &[u8], expected: &TensorType) -> Result<Tensor, Error> {
    let header = header(&mut file).map_err(Error::Header)?;
    let shape: Shape = header.shape().iter().map(|&extent| extent as usize).collect();
    let mismatch = |dtype: String| Error::Type { expected: expected.clone(), found: format!("{dtype}{shape}") };
    let npyz::DType::Plain(stored) = header.dtype() else { return Err(mismatch("records".into())) };
    let found = stored.type_char().to_str().chars().next().unwrap_or('?');
    let size = expected.dtype.size();
    if !stands_for(found, expected.dtype) || stored.num_bytes() != Some(size) || shape != expected.shape {
        return Err(mismatch(match found {
            'b' => "bool".into(),
            'i' | 'u' | 'f' => format!("{found}{}", stored.size_field() * 8),
            _ => format!("'{stored}'"),
        }));
    }

    let mut bytes = std::borrow::Cow::Borrowed(file);
    if stored.endianness() == Endianness::Big {
        bytes.to_mut().chunks_exact_mut(size).for_each(<[u8]>::reverse);
    }
    let tensor = Tensor::from_bytes(expected.clone(), &bytes)?;
    Ok(match header.order() {
        Order::C => tensor,
        Order::Fortran => {
            let reversed: Vec<usize> = (0..shape.rank()).rev().collect();
            tensor.reshaped(shape.permuted(&reversed)).transposed(&reversed)
        }
    })
}

/// Like [`read`], for a tensor of whatever type the file states.
pub fn read_any(file: &[u8]) -> Result<Tensor, Error> {
    let header = header(&mut &*file).map_err(Error::Header)?;
    let npyz::DType::Plain(stored) = header.dtype() else { return Err(Error::Element("records".into())) };
    let fits = |dtype: &DType| {
        (dtype.fills_its_bytes() || *dtype == DType::Bool)
            && stored.type_char().to_str().starts_with(kind(*dtype))
            && stored.num_bytes() == Some(dtype.size())
    };
    let dtype = DType::ALL.into_iter().find(fits).ok_or_else(|| Error::Element(format!("'{stored}'")))?;
    read(file, &TensorType::new(dtype, header.shape().iter().map(|&extent| extent as usize).collect::<Shape>()))
}

/// The header is spelled exactly as NumPy spells it, since Arm's tools parse no other spelling.
pub fn write(tensor: &Tensor, mut file: impl Write) -> io::Result<()> {
    let prefix = [MAGIC, &[1, 0]].concat();
    let (kind, size) = (kind(tensor.dtype()), tensor.dtype().size());
    let byte_order = if size == 1 && kind != 'V' { '|' } else { '<' };
    let extents: Vec<String> = tensor.shape().iter().map(usize::to_string).collect();
    let shape = if let [extent] = &extents[..] { format!("{extent},") } else { extents.join(", ") };
    let header = format!("{{'descr': '{byte_order}{kind}{size}', 'fortran_order': False, 'shape': ({shape}), }}");
    let len = (prefix.len() + 2 + header.len() + 1).next_multiple_of(64) - prefix.len() - 2;
    let header = format!("{header:width$}\n", width = len - 1);
    file.write_all(&[&prefix[..], &(len as u16).to_le_bytes(), header.as_bytes()].concat())?;
    file.write_all(tensor.bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(header: &str, data: &[u8]) -> Vec<u8> {
        [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
    }

    #[test]
    fn every_type_survives_a_round_trip() {
        for dtype in DType::ALL {
            for shape in [Shape::from([]), [3].into(), [2, 1, 2].into(), [0].into(), [2, 0, 3].into()] {
                let tensor = Tensor::from_ints(TensorType::new(dtype, &shape), (1..).take(shape.count()));
                let mut bytes = Vec::new();
                write(&tensor, &mut bytes).unwrap();
                assert_eq!(read(&bytes, tensor.ty()).unwrap(), tensor);
            }
        }
    }

    #[test]
    fn the_header_is_numpys() {
        let mut bytes = Vec::new();
        write(&Tensor::new([2, 1], &[1i8, 2]), &mut bytes).unwrap();
        let header = "{'descr': '|i1', 'fortran_order': False, 'shape': (2, 1), }";
        assert_eq!(bytes, file(&format!("{header:117}\n"), &[1, 2]));
    }

    #[test]
    fn fortran_order_and_big_endian() {
        let header = "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }\n";
        let bytes = file(header, &[0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 1, 0]);
        assert_eq!(read(&bytes, &TensorType::new(DType::I16, [2, 3])).unwrap().ints(), [1, 2, 3, 4, 5, 256]);
        let empty = file(&header.replace("(2, 3)", "(2, 0, 3)"), &[]);
        assert_eq!(read_any(&empty).unwrap(), Tensor::new::<i16>([2, 0, 3], &[]));
    }

    #[test]
    fn errors_say_what_was_found() {
        let header = "{'descr': '<f8', 'fortran_order': False, 'shape': (3,), }\n";
        let message = |bytes: &[u8]| read(bytes, &TensorType::new(DType::F32, [3])).unwrap_err().to_string();
        assert_eq!(message(&file(header, &[0; 24])), "expected f32[3], found f64[3]");
        assert_eq!(
            message(&file(&header.replace("f8", "f4"), &[0; 8])),
            "damaged .npy file: f32[3] takes 12 bytes, found 8"
        );
        assert!(message(b"1,2,3").starts_with("not a .npy file"));
    }
}
