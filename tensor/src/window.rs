use std::ops::Range;

use serde::{Deserialize, Serialize};

/// How a convolution or pooling window slides along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Window {
    /// Taps in the window.
    pub size: usize,
    pub stride: usize,
    /// Distance between taps.
    pub dilation: usize,
    /// Padding before the input.
    pub before: usize,
    /// Padding after the input.
    pub after: usize,
}

impl Default for Window {
    fn default() -> Self {
        Self::POINT
    }
}

impl Window {
    /// The window that maps each position to itself.
    pub const POINT: Self = Self::dense(1);

    /// `size` adjacent taps at stride one, without padding.
    pub const fn dense(size: usize) -> Self {
        Self { size, stride: 1, dilation: 1, before: 0, after: 0 }
    }

    /// Input positions from the first tap to the last.
    pub fn span(self) -> usize {
        (self.size - 1) * self.dilation + 1
    }

    /// How many windows fit in the padded input; zero if not even one does.
    pub fn output_extent(self, input: usize) -> usize {
        (self.before + input + self.after).checked_sub(self.span()).map_or(0, |room| room / self.stride + 1)
    }

    /// Padded positions that `outputs` consecutive windows cover.
    pub fn reach(self, outputs: usize) -> usize {
        (outputs - 1) * self.stride + self.span()
    }

    /// The input position under a tap of window `output`, unless it lies in the padding.
    #[inline]
    pub fn source(self, output: usize, tap: usize, input: usize) -> Option<usize> {
        (output * self.stride + tap * self.dilation).checked_sub(self.before).filter(|&at| at < input)
    }

    /// The input positions under window `output`, which has no dilation.
    #[inline]
    pub fn sources(self, output: usize, input: usize) -> Range<usize> {
        let clip = |padded: usize| padded.saturating_sub(self.before).min(input);
        clip(output * self.stride)..clip(output * self.stride + self.size)
    }
}
