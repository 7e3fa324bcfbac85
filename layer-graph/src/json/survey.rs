//! A first pass over a document that adds up its tensors without making them: one value may fill a large one.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use tensor::{ConstantBudget, TensorType};

pub(super) fn check_constants(text: &str) -> serde_json::Result<()> {
    Survey(&mut ConstantBudget::default()).deserialize(&mut serde_json::Deserializer::from_str(text))
}

/// Takes any JSON, and leaves its other faults to the pass that knows the form.
struct Survey<'a>(&'a mut ConstantBudget);

impl<'de> DeserializeSeed<'de> for Survey<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! skip {
    ($($method:ident($($ty:ty)?)),*) => {$(
        fn $method<E>(self $(, _: $ty)?) -> Result<(), E> {
            Ok(())
        }
    )*};
}

impl<'de> Visitor<'de> for Survey<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    skip!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while list.next_element_seed(Survey(self.0))?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let (mut ty, mut has_values) = (serde_json::Map::new(), false);
        while let Some(key) = fields.next_key::<String>()? {
            match key.as_str() {
                "dtype" | "shape" => _ = ty.insert(key, fields.next_value()?),
                "values" => (IgnoredAny, has_values) = (fields.next_value()?, true),
                _ => fields.next_value_seed(Survey(self.0))?,
            }
        }
        match has_values.then(|| serde_json::from_value::<TensorType>(Value::Object(ty))) {
            Some(Ok(ty)) => self.0.spend(&ty).map_err(A::Error::custom),
            _ => Ok(()),
        }
    }
}
