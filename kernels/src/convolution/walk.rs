//! Where the tile finds each output pixel's inputs. The bounds that its unchecked reads rest on are worked out once.

/// Ascending. For each pixel, the byte that its taps are counted from.
pub(super) struct Origins(Vec<u32>);

/// Runs of inputs, whose weights follow one another.
pub(super) struct Taps {
    /// For each run, its bytes from a pixel's origin.
    runs: Vec<usize>,
    /// In each run.
    steps: usize,
    last_run: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Pixels<'a> {
    pub staged: &'a [u8],
    /// For each pixel, an integer to add to all its sums; or empty.
    pub corrections: &'a [i32],
    pub taps: &'a Taps,
    /// Each origin stands for this many pixels, whose inputs are `apart` bytes apart.
    pub abreast: usize,
    pub apart: usize,
    origins: &'a [u32],
}

impl Origins {
    pub fn new(origins: impl Iterator<Item = usize>) -> Self {
        let origins: Vec<u32> = origins.map(|origin| origin as u32).collect();
        assert!(origins.is_sorted());
        Self(origins)
    }

    /// The first `count` pixels.
    #[inline]
    pub fn over<'a>(&'a self, staged: &'a [u8], count: usize, taps: &'a Taps) -> Pixels<'a> {
        Pixels { staged, corrections: &[], taps, abreast: 1, apart: 0, origins: &self.0[..count] }
    }
}

impl Taps {
    pub fn new(runs: Vec<usize>, steps: usize) -> Self {
        assert!(steps > 0 && !runs.is_empty());
        Self { last_run: runs.iter().copied().max().unwrap_or(0), runs, steps }
    }

    #[inline]
    pub fn runs(&self) -> &[usize] {
        &self.runs
    }

    #[inline]
    pub fn steps(&self) -> usize {
        self.steps
    }
}

impl<'a> Pixels<'a> {
    #[inline]
    pub fn origins(self) -> &'a [u32] {
        self.origins
    }

    /// Whether every pixel's `taps` are within the staged bytes, and `weights` has `panel_bytes` for each of their steps,
    /// `stride` bytes apart.
    #[inline]
    pub fn can_read(self, taps: &Taps, step_bytes: usize, weights: &[u8], [panel_bytes, stride]: [usize; 2]) -> bool {
        let last_origin = self.origins.last().map_or(0, |&origin| origin as usize + (self.abreast - 1) * self.apart);
        last_origin + taps.last_run + taps.steps * step_bytes <= self.staged.len()
            && (taps.runs.len() * taps.steps - 1) * stride + panel_bytes <= weights.len()
    }
}
