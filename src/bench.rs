use std::time::Instant;

use serde::Serialize;
use tensor::Tensor;

use crate::{Error, Runner};

/// Wall-clock times of whole inferences.
#[derive(Clone, Debug, Serialize)]
pub struct Timing {
    pub isa: &'static str,
    pub iterations: usize,
    pub median_ms: f64,
    pub min_ms: f64,
    pub max_ms: f64,
}

impl Runner {
    /// Times `iterations` inferences, at least one, after one more that warms the caches.
    pub fn bench(&mut self, inputs: &[Tensor], iterations: usize) -> Result<Timing, Error> {
        self.run(inputs)?;
        let mut time = |_| {
            let start = Instant::now();
            self.run(inputs).map(|_| start.elapsed().as_secs_f64() * 1e3)
        };
        let mut times = (0..iterations.max(1)).map(&mut time).collect::<Result<Vec<f64>, _>>()?;
        times.sort_by(f64::total_cmp);
        let iterations = times.len();
        let median_ms = times[(iterations - 1) / 2].midpoint(times[iterations / 2]);
        Ok(Timing { isa: self.isa().name(), iterations, median_ms, min_ms: times[0], max_ms: times[iterations - 1] })
    }
}
