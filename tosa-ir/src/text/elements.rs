//! Single elements as words, exactly and in both directions.

use tensor::{DType, Tensor, TensorType};

/// Floats have the fewest digits that read back. A NaN has too many forms for a word, so it is written as its bits.
pub(super) fn words(tensor: &Tensor) -> Vec<String> {
    if !tensor.dtype().is_float() {
        return tensor.ints().iter().map(i64::to_string).collect();
    }
    let word = |(value, bytes): (f64, &[u8])| match value.is_nan() {
        true => bytes.iter().rev().fold("0x".to_owned(), |word, byte| word + &format!("{byte:02x}")),
        false => format!("{:?}", value as f32),
    };
    tensor.floats().into_iter().zip(tensor.bytes().chunks(tensor.dtype().size())).map(word).collect()
}

/// The element that a word stands for. A float is rounded to the type, unless that would overflow.
pub(super) fn parse(word: &str, dtype: DType) -> Option<Tensor> {
    let ty = TensorType::new(dtype, []);
    if !dtype.is_float() {
        let truth = word.parse::<bool>().ok().filter(|_| dtype == DType::Bool);
        let value = truth.map(i64::from).or(word.parse().ok()).filter(|value| dtype.range().contains(value))?;
        return Some(Tensor::from_ints(ty, [value]));
    }
    if let Some(digits) = word.strip_prefix("0x").filter(|digits| digits.len() == 2 * dtype.size()) {
        return Tensor::from_bytes(ty, &u32::from_str_radix(digits, 16).ok()?.to_le_bytes()[..dtype.size()]).ok();
    }
    // Going through f64 would round an f32 twice.
    let value = if dtype == DType::F32 { word.parse::<f32>().ok()?.into() } else { word.parse::<f64>().ok()? };
    let element = Tensor::from_floats(ty, [value]);
    let (stored, has_digits) = (element.floats()[0], word.contains(|c: char| c.is_ascii_digit()));
    (stored.is_finite() || !has_digits && stored.is_nan() == value.is_nan()).then_some(element)
}

/// The one element that fills a tensor, if one does.
pub(super) fn filler(tensor: &Tensor) -> Option<Tensor> {
    let (first, rest) = tensor.bytes().split_at_checked(tensor.dtype().size())?;
    tensor.bytes().starts_with(rest).then(|| Tensor::from_bytes(TensorType::new(tensor.dtype(), []), first).ok())?
}

/// FNV-1a, which unlike the standard hasher is the same everywhere and always.
pub(super) fn digest(tensor: &Tensor) -> u32 {
    tensor.bytes().iter().fold(0x811c_9dc5, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}
