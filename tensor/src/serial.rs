//! Tensors in self-describing formats such as JSON.

use std::fmt;

use serde::de::{self, Deserializer};
use serde::{Deserialize, Serialize, Serializer};

use crate::{DType, MAX_TENSOR_BYTES, Shape, Tensor, TensorType};

/// An element of any type. The floats that JSON lacks are the strings `inf`, `-inf` and `nan`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Number(pub f64);

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (value, single) = (self.0, self.0 as f32);
        if !value.is_finite() {
            serializer.serialize_str(&value.to_string().to_lowercase())
        } else if (value as i64 as f64).to_bits() == value.to_bits() {
            serializer.serialize_i64(value as i64)
        } else if f64::from(single) == value && single.to_string().parse().is_ok_and(|read: f64| read as f32 == single)
        {
            serializer.serialize_f32(single)
        } else {
            serializer.serialize_f64(value)
        }
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NumberVisitor).map(Self)
    }
}

struct NumberVisitor;

impl de::Visitor<'_> for NumberVisitor {
    type Value = f64;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(r#"a number, a boolean, "inf", "-inf" or "nan""#)
    }

    fn visit_bool<E>(self, value: bool) -> Result<f64, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<f64, E> {
        Ok(value as f64)
    }

    fn visit_u64<E>(self, value: u64) -> Result<f64, E> {
        Ok(value as f64)
    }

    fn visit_f64<E>(self, value: f64) -> Result<f64, E> {
        Ok(value)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<f64, E> {
        text.parse()
            .ok()
            .filter(|value: &f64| !value.is_finite())
            .ok_or_else(|| E::invalid_value(de::Unexpected::Str(text), &self))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Fields {
    dtype: DType,
    /// A vector if it is left out.
    shape: Option<Shape>,
    /// In row-major order, or one for all.
    values: Vec<Number>,
}

/// Takes the fields only by name, which is how a reader finds the tensors whose sizes it adds up beforehand.
struct Named;

impl<'de> de::Visitor<'de> for Named {
    type Value = Fields;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a tensor with `dtype`, `shape` and `values`")
    }

    fn visit_map<A: de::MapAccess<'de>>(self, fields: A) -> Result<Fields, A::Error> {
        Fields::deserialize(de::value::MapAccessDeserializer::new(fields))
    }
}

impl Serialize for Tensor {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut values = self.floats();
        if values.iter().all(|value| value.to_bits() == values[0].to_bits()) {
            values.truncate(1);
        }
        Fields {
            dtype: self.dtype(),
            shape: Some(self.shape().clone()),
            values: values.into_iter().map(Number).collect(),
        }
        .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Tensor {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Fields { dtype, shape, values } = deserializer.deserialize_map(Named)?;
        let ty = TensorType::new(dtype, shape.unwrap_or([values.len()].into()));
        let (count, fail) = (ty.shape.count(), |message| Err(de::Error::custom(message)));
        let is_foreign = |Number(value): &&Number| {
            !dtype.is_float()
                && (value.fract() != 0.0 || value.abs() > i64::MAX as f64 || !dtype.range().contains(&(*value as i64)))
        };
        if ty.bytes() > MAX_TENSOR_BYTES {
            fail(format!("{ty} is over the limit of 2 GiB"))
        } else if values.len() != count && values.len() != 1 {
            fail(format!("{ty} takes {count} values, or one for all, found {}", values.len()))
        } else if let Some(Number(value)) = values.iter().find(is_foreign) {
            fail(format!("{value} is not a value of {dtype}"))
        } else if let [Number(value)] = values[..] {
            Ok(Tensor::filled(ty.shape, &Tensor::from_floats(TensorType::new(dtype, []), [value])))
        } else {
            Ok(Tensor::from_floats(ty, values.iter().map(|value| value.0)))
        }
    }
}
