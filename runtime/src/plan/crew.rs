//! Shares a kernel's rows between the calling thread and its helpers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use kernels::{Footprint, Kernel, Task, Violation};
use rayon::ThreadPool;
use tensor::Buffer;

/// Less work than this takes about as long as handing it to another thread.
const MIN_WORK_PER_THREAD: usize = 1 << 21;
/// About what it costs to sleep and be woken.
const PATIENCE: Duration = Duration::from_micros(100);

pub(super) struct Crew {
    helpers: Option<Arc<ThreadPool>>,
    /// One for each thread.
    scratch: Vec<Buffer>,
}

impl Crew {
    pub fn new(helpers: Option<&Arc<ThreadPool>>, scratch_bytes: usize) -> Self {
        let threads = 1 + helpers.map_or(0, |pool| pool.current_num_threads());
        Self { helpers: helpers.cloned(), scratch: vec![Buffer::zeroed(scratch_bytes); threads] }
    }

    pub fn helpers(&self) -> Option<&Arc<ThreadPool>> {
        self.helpers.as_ref()
    }

    /// The caller always takes the first rows, which its cache is likely to hold from the step before.
    pub fn run(
        &mut self,
        kernel: &dyn Kernel,
        footprint: &Footprint,
        inputs: &[&[u8]],
        output: &mut [u8],
    ) -> Result<(), Violation> {
        let rows = output.len().div_ceil(footprint.row_bytes);
        let threads = self.scratch.len().min(rows).min(footprint.work / MIN_WORK_PER_THREAD);
        let Some(helpers) = self.helpers.as_ref().filter(|_| threads > 1) else {
            return kernel.run(Task { inputs, rows: 0..rows, output, scratch: &mut self.scratch[0] });
        };
        let share = rows.div_ceil(threads);
        let (left, failed) = (AtomicUsize::new(rows.div_ceil(share)), AtomicBool::new(false));
        let run = &|task: Task| {
            if kernel.run(task).is_err() {
                failed.store(true, Ordering::Relaxed);
            }
            left.fetch_sub(1, Ordering::Relaxed);
        };
        let parts = output.chunks_mut(share * footprint.row_bytes).zip(&mut self.scratch).enumerate();
        let mut tasks = parts.map(|(part, (output, scratch))| Task {
            inputs,
            rows: part * share..rows.min((part + 1) * share),
            output,
            scratch,
        });
        helpers.in_place_scope(|scope| {
            let own = tasks.next();
            tasks.for_each(|task| scope.spawn(move |_| run(task)));
            own.into_iter().for_each(run);
            // The end of the scope would sleep at once.
            let start = Instant::now();
            while left.load(Ordering::Relaxed) > 0 && start.elapsed() < PATIENCE {
                std::hint::spin_loop();
            }
        });
        if failed.into_inner() { Err(Violation) } else { Ok(()) }
    }
}
