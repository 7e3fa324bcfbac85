//! Ways to tell the compiler what to inline and unroll, and what not to.

use fearless_simd::Simd;

/// A closure can take an attribute only as an argument.
#[inline(always)]
pub(crate) fn inlined<F>(closure: F) -> F {
    closure
}

/// `apart!(simd, body)` evaluates `body` in a function of its own. Compile time grows much faster than a function does, so
/// the cases of a large `match` should not share one.
macro_rules! apart {
    ($simd:expr, $body:expr) => {
        $crate::simd::call_apart(
            $simd,
            #[inline(always)]
            || $body,
        )
    };
}
pub(crate) use apart;

#[inline(never)]
pub(crate) fn call_apart<S: Simd, R>(simd: S, body: impl FnOnce() -> R) -> R {
    simd.vectorize(body)
}

/// Calls `body` with each index below `N`, unrolled, so that arrays indexed by it can stay in registers.
#[inline(always)]
pub(crate) fn unroll<const N: usize>(mut body: impl FnMut(usize)) {
    const { assert!(N <= 16) };
    macro_rules! indices {
        ($($index:literal)*) => { $(if $index < N { body($index) })* };
    }
    indices!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
}

/// Like [`std::array::from_fn`], but sure to be inlined.
#[inline(always)]
pub(crate) fn unrolled<T: Copy, const N: usize>(element: impl Fn(usize) -> T) -> [T; N] {
    let mut elements = [element(0); N];
    unroll::<N>(
        #[inline(always)]
        |index| {
            if index > 0 {
                elements[index] = element(index);
            }
        },
    );
    elements
}

/// Calls `body` with the multiples of `step` below `end`, in a loop that stays as short as it is written.
#[inline(always)]
pub(crate) fn steps(end: usize, step: usize, mut body: impl FnMut(usize)) {
    let mut at = 0;
    while at < end {
        body(at);
        at = opaque(at + step);
    }
}

/// The same number, of which the compiler knows nothing. It then cannot unroll a loop that counts by it, turn that into
/// scatters, or keep a pointer for each address that is indexed by it.
#[inline(always)]
pub(crate) fn opaque(mut value: usize) -> usize {
    // SAFETY: there is no instruction.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    unsafe {
        std::arch::asm!("/* {} */", inout(reg) value, options(pure, nomem, nostack, preserves_flags))
    };
    value
}
