use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; Buffer::ALIGNMENT]);

/// Bytes that start on a cache line, so that they can be viewed as any element or vector type.
#[derive(Clone, Default)]
pub struct Buffer {
    lines: Vec<CacheLine>,
    len: usize,
}

impl Buffer {
    pub const ALIGNMENT: usize = 64;

    pub fn zeroed(len: usize) -> Self {
        Self { lines: vec![CacheLine::zeroed(); len.div_ceil(Self::ALIGNMENT)], len }
    }

    pub fn copy_of<T: bytemuck::NoUninit>(values: &[T]) -> Self {
        let (whole, rest) = bytemuck::cast_slice::<T, u8>(values).as_chunks();
        let mut last = CacheLine::zeroed();
        last.0[..rest.len()].copy_from_slice(rest);
        let lines = whole.iter().map(|&line| CacheLine(line)).chain((!rest.is_empty()).then_some(last)).collect();
        Self { lines, len: size_of_val(values) }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.lines)[..self.len]
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.lines)[..self.len]
    }
}
