//! One region: its values, variables and operators.

use std::collections::{HashMap, HashSet};

use tensor::{DType, Tensor, TensorType};

use super::constants::{Constants, bytes, dtype, element, tensor_type};
use crate::text::Error;
use crate::text::attributes::{Field, RESIZE_MODES, ROUNDING_MODES, blank, fields, implied_rank};
use crate::text::tokens::{Tokens, is_string, is_word};
use crate::{NanMode, Op, Operator, Region, RegionId, Value, ValueId, Variable};

/// The words that start a statement, and so end the attributes of the one before.
const KEYWORDS: [&str; 3] = ["at", "variable", "return"];

/// The tokens that the parts of a region come from.
#[derive(Default)]
pub(super) struct Origins<'a> {
    pub name: &'a str,
    pub operators: Vec<&'a str>,
    pub values: Vec<&'a str>,
}

#[derive(PartialEq, Eq, Hash)]
enum Key<'a> {
    Name(String),
    /// Refers to the latest result with this number.
    Number(&'a str),
}

pub(super) struct RegionParser<'a, 'p> {
    tokens: &'p mut Tokens<'a>,
    constants: &'p mut Constants<'a>,
    callees: &'p HashMap<String, RegionId>,
    region: Region,
    origins: Origins<'a>,
    location: Option<String>,
    ids: HashMap<Key<'a>, ValueId>,
    inline: HashMap<Tensor, ValueId>,
    unnamed: HashSet<ValueId>,
    /// Named values that have been used, but not yet declared.
    awaited: HashSet<ValueId>,
}

impl<'a, 'p> RegionParser<'a, 'p> {
    pub fn new(
        tokens: &'p mut Tokens<'a>,
        constants: &'p mut Constants<'a>,
        callees: &'p HashMap<String, RegionId>,
    ) -> Self {
        let (region, origins, location, ids, inline, unnamed, awaited) = Default::default();
        Self { tokens, constants, callees, region, origins, location, ids, inline, unnamed, awaited }
    }

    /// `name(inputs) { statements return outputs }`
    pub fn parse(mut self) -> Result<(Region, Origins<'a>), Error> {
        self.origins.name = self.tokens.peek();
        self.region.name = self.tokens.name()?;
        self.tokens.expect("(")?;
        self.region.inputs = self.list(")", |this, _| this.declaration())?;
        self.tokens.expect("{")?;
        while !self.tokens.accept("return") {
            if self.tokens.accept("at") {
                self.location = Some(self.tokens.string()?).filter(|location| !location.is_empty());
            } else if self.tokens.accept("variable") {
                self.variable()?;
            } else {
                self.operator()?;
            }
        }
        self.region.outputs = self.operands("}", |_| 1)?;

        if let Some(&value) = self.awaited.iter().min() {
            let message = format!("{:?} is not defined in this region", self.region[value].name);
            return Err(self.tokens.error(self.origins.values[value.index()], message));
        }
        let values = self.region.listed_values().iter().map(|value| self.origins.values[value.index()]).collect();
        self.region.settle(&self.unnamed);
        Ok((self.region, Origins { values, ..self.origins }))
    }

    fn list<T>(&mut self, end: &str, item: impl Fn(&mut Self, usize) -> Result<T, Error>) -> Result<Vec<T>, Error> {
        let mut items = Vec::new();
        while self.tokens.has_item(items.is_empty(), end)? {
            items.push(item(self, items.len())?);
        }
        Ok(items)
    }

    /// `%value: type "name" = contents`
    fn variable(&mut self) -> Result<(), Error> {
        let (start, value) = (self.tokens.peek(), self.declaration()?);
        if self.region[value].variable.is_some() || self.unnamed.contains(&value) {
            return Err(self.tokens.error(start, "a variable needs a name of its own"));
        }
        let Value { name, ty, .. } = self.region[value].clone();
        let name = if is_string(self.tokens.peek()) { self.tokens.string()? } else { name };
        let initial = self.tokens.accept("=").then(|| self.constants.of_type(self.tokens, ty)).transpose()?;
        self.region.values[value.index()].variable = Some(Variable { name, initial });
        Ok(())
    }

    /// `results = name(operands) attributes`
    fn operator(&mut self) -> Result<(), Error> {
        let results = match self.tokens.peek() {
            "%" => self.list("=", |this, _| this.typed_key())?,
            "(" => ["(", ")", "="].iter().try_for_each(|sign| self.tokens.expect(sign)).map(|()| Vec::new())?,
            other => return Err(self.tokens.unexpected(other, "a result such as `%y`, `at`, `variable` or `return`")),
        };
        let (name, first) = (self.tokens.word("an operator")?, results.first().map(|(_, _, ty)| ty));
        self.tokens.expect("(")?;
        let (op, inputs) = if let Some(mut op) = blank(name) {
            let inputs = self.operands(")", |index| implied_rank(&op, index, first.map_or(0, |ty| ty.shape.rank())))?;
            self.attributes(name, &mut op, first.map_or(DType::F32, |ty| ty.dtype))?;
            (op, inputs)
        } else if ["const", "const_shape"].iter().any(|constant| name.eq_ignore_ascii_case(constant)) {
            let ty = first.ok_or_else(|| self.tokens.error(name, "a constant needs a result"))?;
            let tensor = self.constants.of_type(self.tokens, ty.clone())?;
            self.tokens.expect(")")?;
            (Op::Const(tensor), Vec::new())
        } else {
            return Err(self.tokens.unexpected(name, "an operator of TOSA 1.0"));
        };
        // Only now, since an operand may be an earlier result with the same number.
        let outputs = results.into_iter().map(|(at, key, ty)| self.declare(at, key, ty)).collect::<Result<_, _>>()?;
        self.push(name, Operator { op, inputs, outputs, location: self.location.clone() });
        Ok(())
    }

    fn operands(&mut self, end: &str, implied_rank: impl Fn(usize) -> usize) -> Result<Vec<ValueId>, Error> {
        self.list(end, |this, index| match this.tokens.peek() {
            "%" => this.reference(),
            _ => this.constant(implied_rank(index)),
        })
    }

    fn constant(&mut self, implied_rank: usize) -> Result<ValueId, Error> {
        let (start, tensor) = (self.tokens.peek(), self.constants.operand(self.tokens, implied_rank)?);
        if let Some(&value) = self.inline.get(&tensor) {
            return Ok(value);
        }
        let value = self.new_value(start, None, tensor.ty().clone());
        self.inline.insert(tensor.clone(), value);
        self.push(start, Operator { op: Op::Const(tensor), inputs: Vec::new(), outputs: vec![value], location: None });
        Ok(value)
    }

    fn reference(&mut self) -> Result<ValueId, Error> {
        let (start, key) = (self.tokens.peek(), self.key()?);
        match (self.ids.get(&key), &key) {
            (Some(&value), _) => Ok(value),
            (None, Key::Number(number)) => Err(self.tokens.error(start, format!("no earlier result is %{number}"))),
            (None, Key::Name(name)) => {
                let value = self.new_value(start, Some(name), TensorType::new(DType::Bool, []));
                self.awaited.insert(value);
                self.ids.insert(key, value);
                Ok(value)
            }
        }
    }

    fn declaration(&mut self) -> Result<ValueId, Error> {
        let (start, key, ty) = self.typed_key()?;
        self.declare(start, key, ty)
    }

    fn declare(&mut self, start: &'a str, key: Key<'a>, ty: TensorType) -> Result<ValueId, Error> {
        let name = if let Key::Name(name) = &key { Some(name) } else { None };
        let Some(&value) = name.and(self.ids.get(&key)) else {
            let value = self.new_value(start, name, ty);
            self.ids.insert(key, value);
            return Ok(value);
        };
        let known = &mut self.region.values[value.index()];
        if !self.awaited.remove(&value) && known.ty != ty {
            return Err(self.tokens.error(start, format!("{:?} is already declared as {}", known.name, known.ty)));
        }
        (known.ty, self.origins.values[value.index()]) = (ty, start);
        Ok(value)
    }

    /// `%value: type`
    fn typed_key(&mut self) -> Result<(&'a str, Key<'a>, TensorType), Error> {
        let (start, key) = (self.tokens.peek(), self.key()?);
        self.tokens.convert("`:` and the value's type", |token| (token == ":").then_some(()))?;
        Ok((start, key, tensor_type(self.tokens)?))
    }

    fn key(&mut self) -> Result<Key<'a>, Error> {
        self.tokens.expect("%")?;
        let (token, name) = (self.tokens.peek(), self.tokens.name()?);
        Ok(if token.bytes().all(|c| c.is_ascii_digit()) { Key::Number(token) } else { Key::Name(name) })
    }

    fn new_value(&mut self, origin: &'a str, name: Option<&String>, ty: TensorType) -> ValueId {
        let value = ValueId::new(self.region.values.len());
        self.region.values.push(Value { name: name.cloned().unwrap_or_default(), ty, variable: None });
        self.origins.values.push(origin);
        self.unnamed.extend(name.is_none().then_some(value));
        value
    }

    fn push(&mut self, origin: &'a str, operator: Operator) {
        self.region.operators.push(operator);
        self.origins.operators.push(origin);
    }

    /// In any order. `result` is the element type of the first result.
    fn attributes(&mut self, operator: &'a str, op: &mut Op, result: DType) -> Result<(), Error> {
        let mut open = fields(op);
        let names: Vec<_> = open.iter().map(|(name, _)| *name).collect();
        while is_word(self.tokens.peek()) && !KEYWORDS.contains(&self.tokens.peek()) {
            let given = self.tokens.take();
            let Some(index) = open.iter().position(|(name, _)| *name == given) else {
                return Err(match &names[..] {
                    [] => self.tokens.error(given, format!("{operator} has no attributes")),
                    _ if names.contains(&given) => self.tokens.error(given, format!("{given} is given twice")),
                    _ => self.tokens.unexpected(given, &format!("an attribute of {operator} ({})", names.join(", "))),
                });
            };
            self.attribute(open.remove(index).1, result)?;
        }
        match open.iter().find(|(_, field)| !field.is_optional()) {
            Some((name, _)) => Err(self.tokens.error(operator, format!("{operator} needs the attribute {name}"))),
            None => Ok(()),
        }
    }

    fn attribute(&mut self, field: Field, result: DType) -> Result<(), Error> {
        fn choice<T: Copy>(tokens: &mut Tokens, table: &[(&str, T)]) -> Result<T, Error> {
            let words: Vec<_> = table.iter().map(|pair| pair.0).collect();
            tokens.convert(&words.join(" or "), |token| Some(table.iter().find(|pair| pair.0 == token)?.1))
        }
        let (tokens, int) = (&mut *self.tokens, |tokens: &mut Tokens| tokens.number("a 32-bit integer"));
        if !matches!(field, Field::Flag(..) | Field::IgnoreNan(_)) {
            tokens.expect("=")?;
        }
        match field {
            Field::Flag(field, when) => *field = when,
            Field::IgnoreNan(mode) => *mode = NanMode::Ignore,
            Field::Bytes(field) => *field = bytes(tokens)?,
            Field::Int(field) => *field = int(tokens)?,
            Field::Ints(field) | Field::Dilation(field) => *field = tokens.list(int)?,
            Field::Element(field) => {
                let word = tokens.take();
                *field = element(tokens, word, result)?.floats()[0];
            }
            Field::Type(field) => *field = dtype(tokens)?,
            Field::Rounding(field) => *field = choice(tokens, &ROUNDING_MODES)?,
            Field::Resize(field) => *field = choice(tokens, &RESIZE_MODES)?,
            Field::String(field) => *field = tokens.string()?,
            Field::Region(field) => {
                let (start, name) = (tokens.peek(), tokens.expect("@").and_then(|()| tokens.name())?);
                let missing = || tokens.error(start, format!("there is no region {name:?}"));
                *field = *self.callees.get(&name).ok_or_else(missing)?;
            }
        }
        Ok(())
    }
}
