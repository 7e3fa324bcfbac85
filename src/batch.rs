//! Many inferences of one plan.

use rayon::prelude::*;

use crate::Error;

/// Does jobs `0..count` on all cores, each with a fork of `worker`; or, for a stream, in order with `worker` itself.
/// Fails with the error of the first job that has one.
pub(crate) fn for_each<W: Sync>(
    count: usize,
    is_stream: bool,
    worker: &mut W,
    fork: impl Fn(&W) -> W + Sync,
    job: impl Fn(&mut W, usize) -> Result<(), Error> + Sync,
) -> Result<(), Error> {
    if is_stream || count < 2 {
        return (0..count).try_for_each(|index| job(worker, index));
    }
    (0..count).into_par_iter().map_init(|| fork(worker), &job).find_first(Result::is_err).unwrap_or(Ok(()))
}
