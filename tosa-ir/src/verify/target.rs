use std::fmt;
use std::str::FromStr;

use tensor::TensorType;

use super::requirements::Needs;
use super::{Extension, Faults, Level, Npu, Operand, Profile, rule};
use crate::{Graph, Op};

/// The part of TOSA that one implementation takes.
///
/// Its text is the name of an [`Npu`], or a list of profiles, extensions and at most one level:
///
/// ```
/// use tosa_ir::verify::{Extension, Level, Profile, Target};
///
/// let target = Target::new(&[Profile::Int], &[Extension::Int16], Level::EightK);
/// assert_eq!("pro-int,ext-int16".parse(), Ok(target));
/// assert_eq!(target.to_string(), "PRO-INT,EXT-INT16,8K");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    profiles: [bool; Profile::ALL.len()],
    extensions: [bool; Extension::ALL.len()],
    level: Level,
    npu: Option<Npu>,
}

impl Target {
    pub fn new(profiles: &[Profile], extensions: &[Extension], level: Level) -> Self {
        Self {
            profiles: Profile::ALL.map(|profile| profiles.contains(&profile)),
            extensions: Extension::ALL.map(|extension| extensions.contains(&extension)),
            level,
            npu: None,
        }
    }

    pub fn has_profile(&self, profile: Profile) -> bool {
        self.profiles[profile as usize]
    }

    pub fn has_extension(&self, extension: Extension) -> bool {
        self.extensions[extension as usize]
    }

    pub fn level(&self) -> Level {
        self.level
    }

    pub fn npu(&self) -> Option<Npu> {
        self.npu
    }

    /// Lists everything in a graph that this target does not take. `graph` has passed [`Graph::verify`].
    pub fn check(&self, graph: &Graph) -> Result<(), Faults> {
        let mut faults = self.level.check(graph).err().unwrap_or_default();
        for (variable, ty) in graph.variables() {
            let place = || format!("variable {:?}", variable.name);
            faults.at(place, |faults| self.check_needs(&Needs::of_variable(ty), ty, faults));
        }
        faults.in_each_region(graph, |region, faults| {
            let constants = region.constants();
            for operator in &region.operators {
                let (inputs, results) = (Operand::of(operator, region, &constants), region.types(&operator.outputs));
                let checks = |faults: &mut Faults| self.check_features(&operator.op, &inputs, &results, faults);
                faults.at(|| region.describe(operator), checks);
            }
        });
        faults.into_result()
    }

    /// Checks one valid operator.
    pub(crate) fn check_operator(&self, op: &Op, inputs: &[Operand], results: &[TensorType]) -> Result<(), Faults> {
        let mut faults = Faults::default();
        self.check_features(op, inputs, results, &mut faults);
        self.level.check_operator(op, inputs, results, &mut faults);
        faults.into_result()
    }

    fn check_features(&self, op: &Op, inputs: &[Operand], results: &[TensorType], faults: &mut Faults) -> Option<()> {
        let types = || inputs.iter().map(|input| input.ty).chain(results);
        let telling = types().find(|ty| ty.dtype.is_float()).or(types().next())?;
        self.check_needs(&Needs::of_operator(op, inputs, results), telling, faults)?;
        self.npu?.check(op, inputs, results, faults)
    }

    fn check_needs(&self, needs: &Needs, ty: &TensorType, faults: &mut Faults) -> Option<()> {
        if let Some(profile) = needs.profile {
            rule!(faults, self.has_profile(profile), TargetProfile, "needs {profile} for {}", ty.dtype)?;
        }
        let has = |extension| rule!(faults, self.has_extension(extension), TargetExtension, "needs {extension}");
        needs.extensions.iter().copied().try_for_each(has)
    }
}

impl From<Npu> for Target {
    fn from(npu: Npu) -> Self {
        Self { npu: Some(npu), ..Self::new(&[Profile::Int], npu.extensions(), Level::EightK) }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(npu) = self.npu {
            return npu.fmt(f);
        }
        Profile::ALL.iter().filter(|&&own| self.has_profile(own)).try_for_each(|own| write!(f, "{own},"))?;
        Extension::ALL.iter().filter(|&&own| self.has_extension(own)).try_for_each(|own| write!(f, "{own},"))?;
        self.level.fmt(f)
    }
}

/// Why a text is not a [`Target`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0}. A target is one NPU ({npus}), or a list such as PRO-INT,EXT-INT16,8K of profiles ({profiles}), extensions \
     ({extensions}) and a level (8K, none)",
    npus = listed(&Npu::ALL),
    profiles = listed(&Profile::ALL),
    extensions = listed(&Extension::ALL)
)]
pub struct UnknownTarget(String);

impl FromStr for Target {
    type Err = UnknownTarget;

    /// Ignores case, and takes MLIR's spellings too: `pro_int`, `int16`.
    fn from_str(text: &str) -> Result<Self, UnknownTarget> {
        if let Some(npu) = named(&Npu::ALL, text) {
            return Ok(npu.into());
        }
        let (mut profiles, mut extensions, mut levels) = (Vec::new(), Vec::new(), Vec::new());
        for word in text.split([',', '+']) {
            let known = (named(&Profile::ALL, word).map(|profile| profiles.push(profile)))
                .or_else(|| named(&Extension::ALL, word).map(|extension| extensions.push(extension)))
                .or_else(|| named(&[Level::EightK, Level::None], word).map(|level| levels.push(level)));
            known.ok_or_else(|| UnknownTarget(format!("{word:?} is not a profile, an extension or a level")))?;
        }
        match levels[..] {
            _ if profiles.is_empty() => Err(UnknownTarget("It has no profile".into())),
            [] => Ok(Self::new(&profiles, &extensions, Level::EightK)),
            [level] => Ok(Self::new(&profiles, &extensions, level)),
            _ => Err(UnknownTarget("It has several levels".into())),
        }
    }
}

fn named<T: Copy + fmt::Display>(all: &[T], word: &str) -> Option<T> {
    let plain = |name: &str| name.trim().to_lowercase().replace('_', "-").trim_start_matches("ext-").to_owned();
    all.iter().copied().find(|own| plain(&own.to_string()) == plain(word))
}

fn listed(all: &[impl ToString]) -> String {
    all.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}
