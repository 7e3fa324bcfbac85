use std::fmt;
use std::str::FromStr;

use fearless_simd::{Fallback, Level};
use tensor::DType;

use crate::simd::{Lanes, Vectors};
use crate::{Footprint, Kernel, Task, Violation};

/// An instruction set that this CPU has: holding one proves that its kernels may run.
#[derive(Clone, Copy, Debug)]
pub struct Isa(pub(crate) Token);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Token {
    Scalar(Fallback),
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(fearless_simd::Avx512),
    #[cfg(target_arch = "aarch64")]
    Neon(fearless_simd::Neon),
    #[cfg(target_arch = "aarch64")]
    DotProd(crate::simd::arm::DotProd),
    #[cfg(target_arch = "aarch64")]
    I8mm(crate::simd::arm::I8mm),
}

#[derive(Debug, thiserror::Error)]
#[error("this CPU has no instruction set {0:?}; it has {names}", names = Isa::names())]
pub struct UnknownIsa(String);

/// `with_lanes!(isa, simd => body)` evaluates `body`, compiled for the vectors of `isa`, with `simd` their token.
/// Whatever `body` calls must be `#[inline(always)]` to be compiled for them too.
macro_rules! with_lanes {
    (@enter $token:expr, $simd:ident => $body:expr) => {{
        let $simd = $token;
        fearless_simd::Simd::vectorize($simd, #[inline(always)] || $body)
    }};
    ($isa:expr, $simd:ident => $body:expr) => {{
        use $crate::isa::Token;
        match $isa.0 {
            Token::Scalar(token) => with_lanes!(@enter token, $simd => $body),
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(token) => with_lanes!(@enter token, $simd => $body),
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(token) => with_lanes!(@enter token, $simd => $body),
            #[cfg(target_arch = "aarch64")]
            Token::Neon(token)
            | Token::DotProd($crate::simd::arm::DotProd { neon: token, .. })
            | Token::I8mm($crate::simd::arm::I8mm { dotprod: $crate::simd::arm::DotProd { neon: token, .. }, .. }) => {
                with_lanes!(@enter token, $simd => $body)
            }
        }
    }};
}
pub(crate) use with_lanes;

impl Isa {
    /// Slowest first.
    pub fn available() -> Vec<Self> {
        let level = Level::new();
        let tokens = [
            Some(Token::Scalar(Fallback::new())),
            #[cfg(target_arch = "x86_64")]
            level.as_avx2().map(Token::Avx2),
            #[cfg(target_arch = "x86_64")]
            level.as_avx512().map(Token::Avx512),
            #[cfg(target_arch = "aarch64")]
            level.as_neon().map(Token::Neon),
            #[cfg(target_arch = "aarch64")]
            level.as_neon().and_then(crate::simd::arm::DotProd::detect).map(Token::DotProd),
            #[cfg(target_arch = "aarch64")]
            level.as_neon().and_then(crate::simd::arm::I8mm::detect).map(Token::I8mm),
        ];
        tokens.into_iter().flatten().map(Self).collect()
    }

    pub fn best() -> Self {
        Self::available().pop().expect("scalar code runs anywhere")
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            Token::Scalar(_) => "scalar",
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(_) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(_) => "avx512",
            #[cfg(target_arch = "aarch64")]
            Token::Neon(_) => "neon",
            #[cfg(target_arch = "aarch64")]
            Token::DotProd(_) => "dotprod",
            #[cfg(target_arch = "aarch64")]
            Token::I8mm(_) => "i8mm",
        }
    }

    pub(crate) fn vectors(self) -> Vectors {
        fn of<S: Lanes>(_: S) -> Vectors {
            Vectors::of::<S>()
        }
        with_lanes!(self, simd => of(simd))
    }

    fn names() -> String {
        Self::available().into_iter().map(Self::name).collect::<Vec<_>>().join(", ")
    }

    /// Makes a kernel of code that is written once for all vector widths.
    pub(crate) fn bind(self, kernel: impl Portable) -> Box<dyn Kernel> {
        Box::new(Bound { isa: self, kernel })
    }
}

impl FromStr for Isa {
    type Err = UnknownIsa;

    fn from_str(name: &str) -> Result<Self, UnknownIsa> {
        Self::available().into_iter().find(|isa| isa.name() == name).ok_or_else(|| UnknownIsa(name.into()))
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A kernel that is generic over the vector width. `run` must be `#[inline(always)]`.
pub(crate) trait Portable: Send + Sync + 'static {
    fn footprint(&self) -> Footprint;

    fn multiplies(&self) -> Option<(DType, usize)> {
        None
    }

    fn run<S: Lanes>(&self, simd: S, task: Task) -> Result<(), Violation>;
}

struct Bound<K> {
    isa: Isa,
    kernel: K,
}

impl<K: Portable> Kernel for Bound<K> {
    fn footprint(&self) -> Footprint {
        self.kernel.footprint()
    }

    fn multiplies(&self) -> Option<(DType, usize)> {
        self.kernel.multiplies()
    }

    fn run(&self, task: Task) -> Result<(), Violation> {
        with_lanes!(self.isa, simd => self.kernel.run(simd, task))
    }
}
