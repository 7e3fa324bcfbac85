//! Types, constants, and the data that large constants refer to.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use tensor::{ConstantBudget, DType, Shape, Tensor, TensorType};

use crate::text::tokens::{Tokens, is_string};
use crate::text::{Error, elements};

/// The elements of a constant as they are written, before its type is known.
enum Contents<'a> {
    Filler(&'a str),
    List(Vec<&'a str>),
    Bytes(Vec<u8>),
    Label(&'a str),
}

#[derive(Default)]
pub(super) struct Constants<'a> {
    data: HashMap<(&'a str, TensorType), Tensor>,
    /// By word and type, so that a repeated one is neither made nor counted again.
    filled: HashMap<(&'a str, TensorType), Tensor>,
    budget: ConstantBudget,
}

impl<'a> Constants<'a> {
    /// `#label:type = contents`
    pub fn define(&mut self, tokens: &mut Tokens<'a>) -> Result<(), Error> {
        tokens.expect("#")?;
        let label = tokens.word("a label")?;
        tokens.expect(":")?;
        let ty = tensor_type(tokens)?;
        tokens.expect("=")?;
        let tensor = self.of_type(tokens, ty.clone())?;
        match self.data.insert((label, ty), tensor) {
            Some(earlier) => Err(tokens.error(label, format!("#{label}:{} has data already", earlier.ty()))),
            None => Ok(()),
        }
    }

    /// Contents whose type has been declared.
    pub fn of_type(&mut self, tokens: &mut Tokens<'a>, ty: TensorType) -> Result<Tensor, Error> {
        let (start, contents) = (tokens.peek(), contents(tokens)?);
        self.tensor(tokens, start, contents, ty)
    }

    /// `contents:type`. A list alone is a shape; a list without a shape is a vector.
    pub fn operand(&mut self, tokens: &mut Tokens<'a>, implied_rank: usize) -> Result<Tensor, Error> {
        let (start, contents) = (tokens.peek(), contents(tokens)?);
        let ty = match (tokens.accept(":"), &contents) {
            (false, Contents::List(words)) => TensorType::new(DType::Shape, [words.len()]),
            (false, _) => return Err(tokens.unexpected(start, "a value such as `%x`, or a constant such as `1:i32`")),
            (true, _) => {
                let (at, dtype) = (tokens.peek(), dtype(tokens)?);
                let shape = match (tokens.peek(), &contents) {
                    ("[", _) | (_, Contents::Bytes(_) | Contents::Label(_)) => shape(tokens)?,
                    (_, Contents::Filler(_)) => vec![1; implied_rank].into(),
                    (_, Contents::List(words)) => [words.len()].into(),
                };
                checked(tokens, at, TensorType { dtype, shape })?
            }
        };
        self.tensor(tokens, start, contents, ty)
    }

    fn tensor(
        &mut self,
        tokens: &Tokens<'a>,
        start: &'a str,
        contents: Contents<'a>,
        ty: TensorType,
    ) -> Result<Tensor, Error> {
        let (count, fail) = (ty.shape.count(), |message: String| tokens.error(start, message));
        let from_bytes = |bytes: &[u8]| Tensor::from_bytes(ty.clone(), bytes).map_err(|error| fail(error.to_string()));
        match contents {
            Contents::Bytes(bytes) => from_bytes(&bytes),
            Contents::List(words) if words.len() != count => {
                Err(fail(format!("{ty} takes {count} elements, found {}", words.len())))
            }
            Contents::List(words) => {
                let mut bytes = Vec::with_capacity(ty.bytes());
                for word in words {
                    bytes.extend(element(tokens, word, ty.dtype)?.bytes());
                }
                from_bytes(&bytes)
            }
            Contents::Label(label) => self.data.get(&(label, ty.clone())).cloned().ok_or_else(|| {
                fail(format!(
                    "there is no `data #{label}:{ty}`. A snapshot leaves it out; `tosakit show MODEL -o MODEL.txt` writes all"
                ))
            }),
            Contents::Filler(word) => {
                if let Some(tensor) = self.filled.get(&(word, ty.clone())) {
                    return Ok(tensor.clone());
                }
                self.budget.spend(&ty).map_err(|error| fail(error.to_string()))?;
                let tensor = Tensor::filled(ty.shape.clone(), &element(tokens, word, ty.dtype)?);
                self.filled.insert((word, ty), tensor.clone());
                Ok(tensor)
            }
        }
    }
}

fn contents<'a>(tokens: &mut Tokens<'a>) -> Result<Contents<'a>, Error> {
    Ok(match tokens.peek() {
        "[" => Contents::List(tokens.list(|tokens| tokens.word("a number"))?),
        "#" => Contents::Label(tokens.expect("#").and_then(|()| tokens.word("a label"))?),
        token if is_string(token) => Contents::Bytes(bytes(tokens)?),
        _ => Contents::Filler(tokens.word("a value or a constant")?),
    })
}

pub(super) fn element<'a>(tokens: &Tokens<'a>, word: &'a str, dtype: DType) -> Result<Tensor, Error> {
    elements::parse(word, dtype).ok_or_else(|| tokens.unexpected(word, &format!("a number that {dtype} holds")))
}

/// One or more strings of base64.
pub(super) fn bytes(tokens: &mut Tokens) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    loop {
        tokens.convert("a string of base64", |token| {
            BASE64_STANDARD.decode_vec(token.strip_prefix('"')?.strip_suffix('"')?, &mut bytes).ok()
        })?;
        if !is_string(tokens.peek()) {
            return Ok(bytes);
        }
    }
}

/// `i8[1x224x224x3]`
pub(super) fn tensor_type(tokens: &mut Tokens) -> Result<TensorType, Error> {
    let (at, ty) = (tokens.peek(), TensorType { dtype: dtype(tokens)?, shape: shape(tokens)? });
    checked(tokens, at, ty)
}

fn checked<'a>(tokens: &Tokens<'a>, at: &'a str, ty: TensorType) -> Result<TensorType, Error> {
    let holds = ty.dtype != DType::Shape || matches!(ty.shape[..], [length] if u32::try_from(length).is_ok());
    if holds { Ok(ty) } else { Err(tokens.error(at, "a shape has one length, as in `shape[4]`")) }
}

pub(super) fn dtype(tokens: &mut Tokens) -> Result<DType, Error> {
    let wanted = "a TOSA type: bool, i4, i8, i16, i32, i48, f8e4m3, f8e5m2, f16, bf16, f32 or shape";
    let mut dtypes = DType::ALL.into_iter().filter(|dtype| !matches!(dtype, DType::U8 | DType::I64));
    tokens.convert(wanted, |token| dtypes.find(|dtype| dtype.name() == token))
}

fn shape(tokens: &mut Tokens) -> Result<Shape, Error> {
    let extents = |token: &str| token.split('x').map(|extent| extent.parse::<usize>().ok()).collect::<Option<Vec<_>>>();
    Ok(tokens.list(|tokens| tokens.convert("extents such as `1x224x224x3`", extents))?.concat().into())
}
