use std::collections::HashMap;
use std::time::Instant;

use runtime::StepInfo;
use serde::Serialize;
use tensor::Tensor;

use crate::{Error, Runner};

/// Wall-clock times of whole inferences.
#[derive(Clone, Debug, Serialize)]
pub struct Timing {
    /// The instruction set that ran.
    pub isa: &'static str,
    /// How many were timed.
    pub iterations: usize,
    /// The typical time, in milliseconds.
    pub median_ms: f64,
    /// The shortest.
    pub min_ms: f64,
    /// The longest.
    pub max_ms: f64,
}

/// The time of one kernel in an inference.
#[derive(Clone, Debug, Serialize)]
pub struct KernelTime {
    /// Its name, such as `convolution`.
    pub kernel: &'static str,
    /// The layers whose work it does, or the operators if the graph does not name layers.
    pub layers: Vec<String>,
    /// The instruction set that ran.
    pub isa: &'static str,
    /// Over the timed inferences, in milliseconds.
    pub median_ms: f64,
    /// The multiply-adds of a convolution or matrix product.
    pub multiplies: Option<usize>,
    /// Their rate, over the best that one core reaches with this instruction set.
    pub share_of_peak: Option<f64>,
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
        let (median_ms, iterations) = (median(&mut times), times.len());
        Ok(Timing { isa: self.isa().name(), iterations, median_ms, min_ms: times[0], max_ms: times[iterations - 1] })
    }

    /// Like [`bench`](Self::bench), for each kernel in the order of a run. The reference has no kernels.
    pub fn profile(&mut self, inputs: &[Tensor], iterations: usize) -> Result<Vec<KernelTime>, Error> {
        self.run(inputs)?;
        let (steps, isa) = (self.session.executable().steps(), self.isa());
        let mut times = vec![Vec::new(); steps.len()];
        self.session.set_timed(true);
        let runs = (0..iterations.max(1)).try_for_each(|_| {
            self.run(inputs)?;
            times
                .iter_mut()
                .zip(self.session.step_times())
                .for_each(|(times, time)| times.push(time.as_secs_f64() * 1e3));
            Ok::<_, Error>(())
        });
        self.session.set_timed(false);
        runs?;
        let mut peaks = HashMap::new();
        let entry = |(StepInfo { kernel, layers, multiplies }, mut times): (_, Vec<f64>)| {
            let median_ms = median(&mut times);
            let share = |(dtype, count)| {
                count as f64 * 1e3 / median_ms / *peaks.entry(dtype).or_insert_with(|| isa.peak(dtype))
            };
            let (share_of_peak, multiplies) = (multiplies.map(share), multiplies.map(|(_, count)| count));
            KernelTime { kernel, layers, isa: isa.name(), median_ms, multiplies, share_of_peak }
        };
        Ok(steps.into_iter().zip(times).filter(|(_, times)| !times.is_empty()).map(entry).collect())
    }
}

/// Leaves the values sorted.
fn median(values: &mut [f64]) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}
