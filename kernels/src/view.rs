use std::ops::Range;

use tensor::Shape;

use crate::simd;

/// A tensor read in another order: element `index` of the view is element `offset + index · strides` of the
/// source. It expresses slices, transpositions, reversals and, with strides of zero, broadcasts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct View {
    offset: usize,
    /// Extents and strides, innermost first. Never empty, and no two neighbours could be one axis.
    axes: Vec<(usize, isize)>,
}

/// Every axis but one has at least two elements, and a tensor has fewer than 2^31.
const MAX_AXES: usize = 32;

impl View {
    /// `axes` gives extents and strides, outermost first.
    pub fn new(offset: usize, axes: impl DoubleEndedIterator<Item = (usize, isize)>) -> Self {
        let mut merged: Vec<(usize, isize)> = Vec::new();
        for (extent, stride) in axes.rev().filter(|&(extent, _)| extent != 1) {
            match merged.last_mut() {
                Some((inner, inner_stride)) if stride == *inner as isize * *inner_stride => *inner *= extent,
                _ => merged.push((extent, stride)),
            }
        }
        if merged.is_empty() {
            merged.push((1, 1));
        }
        Self { offset, axes: merged }
    }

    /// `source` broadcast to `target`, which has the same rank or a higher one.
    pub fn broadcast(source: &Shape, target: &Shape) -> Self {
        let source = source.raised_to(target.rank());
        let strides = source.strides();
        let axis = |axis: usize| (target[axis], if source[axis] == 1 { 0 } else { strides[axis] as isize });
        Self::new(0, (0..target.rank()).map(axis))
    }

    /// `size` elements along each axis of `source`, from `origin` and `steps` apart.
    pub fn strided(source: &Shape, origin: &[usize], size: &[usize], steps: &[isize]) -> Self {
        let strides = source.strides();
        Self::new(
            source.offset(origin),
            (0..source.rank()).map(|axis| (size[axis], steps[axis] * strides[axis] as isize)),
        )
    }

    pub fn slice(source: &Shape, origin: &[usize], size: &[usize]) -> Self {
        Self::strided(source, origin, size, &vec![1; source.rank()])
    }

    /// Axis `i` of the view is axis `sources[i]` of `source`.
    pub fn transposed(source: &Shape, sources: &[usize]) -> Self {
        let strides = source.strides();
        Self::new(0, sources.iter().map(|&axis| (source[axis], strides[axis] as isize)))
    }

    /// `source` repeated `multiples` times along each axis.
    pub fn tiled(source: &Shape, multiples: &[usize]) -> Self {
        let strides = source.strides();
        Self::new(0, (0..source.rank()).flat_map(|axis| [(multiples[axis], 0), (source[axis], strides[axis] as isize)]))
    }

    pub fn count(&self) -> usize {
        self.axes.iter().map(|&(extent, _)| extent).product()
    }

    /// Whether it reads the start of the source in order.
    pub fn is_identity(&self) -> bool {
        self.contiguous_start() == Some(0)
    }

    /// Where it starts, if it reads a part of the source in order.
    pub fn contiguous_start(&self) -> Option<usize> {
        matches!(self.axes[..], [(_, 1)]).then_some(self.offset)
    }

    /// The stride within each run.
    pub(crate) fn inner_stride(&self) -> isize {
        self.axes[0].1
    }

    /// Cuts `elements` of the view into runs along the innermost axis, and gives `visit` each run's first position
    /// in the source and its place among `elements`.
    #[inline(always)]
    pub(crate) fn for_each_run(&self, elements: Range<usize>, mut visit: impl FnMut(usize, Range<usize>)) {
        let (run, inner_stride) = self.axes[0];
        if self.axes.len() == 1 {
            return visit(self.offset.wrapping_add_signed(elements.start as isize * inner_stride), 0..elements.len());
        }
        let outer = &self.axes[1..];
        let mut index = [0u32; MAX_AXES];
        let (mut rest, mut skipped) = (elements.start / run, elements.start % run);
        let mut start = self.offset as isize;
        for (i, &(extent, stride)) in index.iter_mut().zip(outer) {
            *i = (rest % extent) as u32;
            rest /= extent;
            start += *i as isize * stride;
        }
        let mut done = 0;
        while done < elements.len() {
            let len = (run - skipped).min(elements.len() - done);
            visit((start + skipped as isize * inner_stride) as usize, done..done + len);
            (done, skipped) = (done + len, 0);
            for (i, &(extent, stride)) in index.iter_mut().zip(outer) {
                *i += 1;
                start += stride;
                if (*i as usize) < extent {
                    break;
                }
                *i = 0;
                start -= extent as isize * stride;
            }
        }
    }

    /// Fills `target` with the view's elements from `first` on, each passed through `convert`.
    #[inline(always)]
    pub(crate) fn read<T: Copy, U: Copy>(
        &self,
        source: &[T],
        first: usize,
        target: &mut [U],
        convert: impl Fn(T) -> U,
    ) {
        let (run, stride) = self.axes[0];
        // A short run that repeats throughout is read once, and then doubled.
        let is_periodic = matches!(self.axes[..], [_, (_, 0)]) && run < 16;
        let mut len = if is_periodic { run.min(target.len()) } else { target.len() };
        self.for_each_run(
            first..first + len,
            #[inline(always)]
            |start, place| match stride {
                0 => {
                    let (value, (chunks, rest)) = (convert(source[start]), target[place].as_chunks_mut::<16>());
                    // Hiding the address keeps the compiler from giving short runs a long prologue.
                    chunks.iter_mut().for_each(|chunk| *std::hint::black_box(chunk) = [value; 16]);
                    rest.fill(value);
                }
                1 if place.len() >= 128 => {
                    simd::copy_over::<64, _, _>(&source[start..], place.len(), &mut target[place.start..], &convert)
                }
                1 => simd::copy_over::<16, _, _>(&source[start..], place.len(), &mut target[place.start..], &convert),
                _ => {
                    let last = start.checked_add_signed((place.len().max(1) - 1) as isize * stride);
                    assert!(last.is_some_and(|last| start.max(last) < source.len()));
                    for (step, element) in target[place].iter_mut().enumerate() {
                        // SAFETY: every position lies between the first and the last.
                        *element = convert(unsafe {
                            *source.get_unchecked(start.wrapping_add_signed(step as isize * stride))
                        });
                    }
                }
            },
        );
        while len < target.len() {
            target.copy_within(..len.min(target.len() - len), len);
            len *= 2;
        }
    }

    /// Whether each element keeps its position's remainder by `period`.
    pub fn keeps_phase(&self, period: usize) -> bool {
        let ((run, stride), outer) = (self.axes[0], &self.axes[1..]);
        let mut moves = outer.iter().map(|axis| axis.1.unsigned_abs()).chain([run, self.offset]);
        period == 1 || (stride == 1 && moves.all(|distance| distance.is_multiple_of(period)))
    }
}
