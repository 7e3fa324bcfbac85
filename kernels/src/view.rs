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
        // The second axis has a loop of its own, since runs can be short.
        let ((runs, apart), outer) = (self.axes[1], &self.axes[2..]);
        let (mut skipped, mut first_run, mut plane) =
            (elements.start % run, elements.start / run % runs, elements.start / run / runs);
        let mut done = 0;
        while done < elements.len() {
            let mut start = self.position(outer, plane) as isize + first_run as isize * apart;
            let end = (done + (runs - first_run) * run - skipped).min(elements.len());
            while done < end {
                let len = (run - skipped).min(end - done);
                visit((start + skipped as isize * inner_stride) as usize, done..done + len);
                (done, skipped, start) = (done + len, 0, start + apart);
            }
            (first_run, plane) = (0, plane + 1);
        }
    }

    /// Where element `index` of some outermost `axes` is in the source.
    #[inline(always)]
    fn position(&self, axes: &[(usize, isize)], mut index: usize) -> usize {
        let Some((&(_, last_stride), inner)) = axes.split_last() else { return self.offset };
        let mut position = self.offset;
        for &(extent, stride) in inner {
            position = position.wrapping_add_signed((index % extent) as isize * stride);
            index /= extent;
        }
        position.wrapping_add_signed(index as isize * last_stride)
    }

    /// If its last two axes are a transposed matrix: their extents, and the distance between the matrix's rows.
    pub(crate) fn transposition(&self) -> Option<([usize; 2], usize)> {
        let [(columns, pitch @ 2..), (rows, 1), ..] = self.axes[..] else { return None };
        Some(([rows, columns], pitch as usize))
    }

    /// Where element `index` is in the source.
    pub(crate) fn source_of(&self, index: usize) -> usize {
        self.position(&self.axes, index)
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
        let is_periodic = matches!(self.axes[..], [_, (_, 0)]) && run * size_of::<U>() < 256;
        let mut len = if is_periodic { run.min(target.len()) } else { target.len() };
        self.for_each_run(
            first..first + len,
            #[inline(always)]
            |start, place| match stride {
                0 => {
                    let (value, target) = (convert(source[start]), &mut target[place.start..]);
                    if size_of::<U>() == 1 {
                        simd::fill_over::<64, _>(value, place.len(), target)
                    } else {
                        simd::fill_over::<16, _>(value, place.len(), target)
                    }
                }
                1 if place.len() >= if size_of::<U>() == 1 { 17 } else { 64 } => {
                    simd::copy_over::<64, _, _>(&source[start..], place.len(), &mut target[place.start..], &convert)
                }
                1 => simd::copy_over::<16, _, _>(&source[start..], place.len(), &mut target[place.start..], &convert),
                -1 if start >= place.len() + 16 && place.end + 16 <= target.len() => simd::steps(
                    place.len(),
                    16,
                    #[inline(always)]
                    |at| {
                        let (from, to) = (
                            *source[..=start - at].last_chunk::<16>().expect("checked above"),
                            &mut target[place.start + at..][..16],
                        );
                        (0..16).for_each(|index| to[index] = convert(from[15 - index]));
                    },
                ),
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
