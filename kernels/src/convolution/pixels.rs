//! Where the tile finds each output pixel's inputs. The bounds that its unchecked reads rest on are worked out once.

/// A run of inputs and its weights.
#[derive(Clone, Copy)]
pub(super) struct Tap {
    /// Bytes from a pixel's origin.
    pub input: usize,
    /// The number of the first step's weights.
    pub step: usize,
}

pub(super) struct Walk {
    /// Ascending. For each pixel, the byte that its taps are counted from.
    origins: Vec<u32>,
    taps: Vec<Tap>,
    /// In each run.
    steps: usize,
    last_input: usize,
    last_step: usize,
}

impl Walk {
    pub fn new(origins: Vec<u32>, taps: Vec<Tap>, steps: usize) -> Self {
        assert!(origins.is_sorted() && steps > 0);
        let last_input = taps.iter().map(|tap| tap.input).max().unwrap_or(0);
        let last_step = taps.iter().map(|tap| tap.step).max().unwrap_or(0) + steps - 1;
        Self { origins, taps, steps, last_input, last_step }
    }

    /// Of `count` pixels that are `apart` bytes apart, and one run each.
    pub fn of_rows(count: usize, apart: usize, steps: usize) -> Self {
        Self::new((0..count).map(|row| (row * apart) as u32).collect(), vec![Tap { input: 0, step: 0 }], steps)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.origins.len()
    }

    /// Its first `count` pixels.
    #[inline]
    pub fn over<'a>(&'a self, staged: &'a [u8], count: usize) -> Pixels<'a> {
        Pixels { staged, corrections: &[], walk: self, origins: &self.origins[..count] }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Pixels<'a> {
    pub staged: &'a [u8],
    /// For each pixel, an integer to add to all its sums; or empty.
    pub corrections: &'a [i32],
    walk: &'a Walk,
    origins: &'a [u32],
}

impl<'a> Pixels<'a> {
    #[inline]
    pub fn first(self, count: usize) -> Self {
        Self { origins: &self.origins[..count], ..self }
    }

    #[inline]
    pub fn origins(self) -> &'a [u32] {
        self.origins
    }

    #[inline]
    pub fn taps(self) -> &'a [Tap] {
        &self.walk.taps
    }

    #[inline]
    pub fn steps(self) -> usize {
        self.walk.steps
    }

    /// The last byte at which any pixel's run starts.
    #[inline]
    pub fn last_run(self) -> usize {
        self.origins.last().map_or(0, |&origin| origin as usize) + self.walk.last_input
    }

    /// The number of the last step's weights.
    #[inline]
    pub fn last_step(self) -> usize {
        self.walk.last_step
    }
}
