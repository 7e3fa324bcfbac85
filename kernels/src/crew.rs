//! Shares a kernel's rows between the calling thread and its helpers.
//!
//! Most kernels take a few microseconds, which is less than a pool with a queue needs to hand them over. So each helper
//! watches a mailbox of its own, and sleeps only when no work has come for a while.

use std::num::NonZeroUsize;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tensor::Buffer;

use crate::{Footprint, Kernel, Task, Violation};

/// Less work than this takes about as long as handing it to another thread.
const MIN_WORK_PER_THREAD: usize = 1 << 18;
/// How long a waiting thread keeps its core to itself.
const SPIN: Duration = Duration::from_micros(20);
/// How long a helper stays awake without work.
const PATIENCE: Duration = Duration::from_micros(500);

/// The threads and the scratch memory that run kernels for one caller.
pub struct Crew {
    helpers: Vec<Helper>,
    /// One for each thread.
    scratch: Vec<Buffer>,
}

struct Helper {
    mailbox: Arc<Mailbox>,
    thread: JoinHandle<()>,
}

#[derive(Default)]
#[repr(align(128))]
struct Mailbox {
    /// Null, a [`Job`] that nobody has started, or [`TAKEN`]. Whoever replaces a job here has sole use of it.
    job: AtomicPtr<()>,
    is_closed: AtomicBool,
}

/// No job has this address.
const TAKEN: *mut () = std::ptr::without_provenance_mut(1);

#[repr(align(128))]
struct Job<'a> {
    kernel: &'a dyn Kernel,
    task: Option<Task<'a>>,
    outcome: Option<Result<(), Violation>>,
}

impl Crew {
    /// `threads` counts the caller's. If the system has no more to give, there are fewer.
    pub fn new(threads: NonZeroUsize) -> Self {
        let helper = |_| {
            let mailbox = Arc::<Mailbox>::default();
            let own = mailbox.clone();
            Some(Helper { mailbox, thread: thread::Builder::new().spawn(move || own.serve()).ok()? })
        };
        let helpers: Vec<Helper> = (1..threads.get()).map_while(helper).collect();
        Self { scratch: vec![Buffer::default(); 1 + helpers.len()], helpers }
    }

    /// Each thread always takes the same part of the rows, which its cache is likely to hold from the kernel before.
    pub fn run(
        &mut self,
        kernel: &dyn Kernel,
        footprint: &Footprint,
        inputs: &[&[u8]],
        output: &mut [u8],
    ) -> Result<(), Violation> {
        if self.scratch[0].len() < footprint.scratch_bytes {
            // The old memory goes first, so that the new can take its place.
            self.scratch.fill(Buffer::default());
            self.scratch.fill_with(|| Buffer::zeroed(footprint.scratch_bytes));
        }
        let rows = output.len().div_ceil(footprint.row_bytes);
        let threads = self.scratch.len().min(rows).min(footprint.work / MIN_WORK_PER_THREAD);
        // A kernel may view all of its scratch memory as wider elements, which another's length need not divide into.
        let mut scratch = self.scratch.iter_mut().map(|scratch| &mut scratch[..footprint.scratch_bytes]);
        if threads <= 1 {
            let scratch = scratch.next().expect("the caller has some");
            return kernel.run(Task { inputs, rows: 0..rows, output, scratch });
        }
        let share = rows.div_ceil(threads);
        let parts = output.chunks_mut(share * footprint.row_bytes).zip(scratch).enumerate();
        let mut tasks = parts.map(|(part, (output, scratch))| Task {
            inputs,
            rows: part * share..rows.min((part + 1) * share),
            output,
            scratch,
        });
        let own = tasks.next().expect("there are rows");
        hand_out(&self.helpers, kernel, tasks, own)
    }
}

/// Gives a task to each helper, runs `own`, and waits for all.
fn hand_out<'a>(
    helpers: &[Helper],
    kernel: &'a dyn Kernel,
    mut tasks: impl Iterator<Item = Task<'a>>,
    own: Task,
) -> Result<(), Violation> {
    let Some(task) = tasks.next() else { return kernel.run(own) };
    let mut job = Job { kernel, task: Some(task), outcome: None };
    let rest = {
        let _loan = Loan::new(&helpers[0], &mut job);
        hand_out(&helpers[1..], kernel, tasks, own)
    };
    // A helper that was asleep has not started.
    job.run();
    job.outcome.expect("a helper thread panicked").and(rest)
}

impl Job<'_> {
    fn run(&mut self) {
        if let Some(task) = self.task.take() {
            self.outcome = Some(self.kernel.run(task));
        }
    }
}

/// A job in a mailbox. Dropping it takes the job back, after waiting for a helper that has started it.
struct Loan<'a> {
    mailbox: &'a Mailbox,
    job: *mut (),
}

impl<'a> Loan<'a> {
    fn new(helper: &'a Helper, job: &'a mut Job) -> Self {
        let job = std::ptr::from_mut(job).cast();
        helper.mailbox.job.store(job, Ordering::Release);
        helper.thread.thread().unpark();
        Self { mailbox: &helper.mailbox, job }
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let slot = &self.mailbox.job;
        let is_back = || match slot.load(Ordering::Acquire) {
            TAKEN => false,
            job => {
                job.is_null()
                    || slot.compare_exchange(self.job, null_mut(), Ordering::Acquire, Ordering::Relaxed).is_ok()
            }
        };
        wait_until(is_back, thread::yield_now);
    }
}

impl Mailbox {
    fn serve(&self) {
        /// Gives the job back even if the kernel panics.
        struct Done<'a>(&'a AtomicPtr<()>);

        impl Drop for Done<'_> {
            fn drop(&mut self) {
                self.0.store(null_mut(), Ordering::Release);
            }
        }

        while !self.is_closed.load(Ordering::Relaxed) {
            wait_until(
                || !self.job.load(Ordering::Relaxed).is_null() || self.is_closed.load(Ordering::Relaxed),
                thread::park,
            );
            if let Ok(job) =
                self.job.fetch_update(Ordering::Acquire, Ordering::Relaxed, |job| (!job.is_null()).then_some(TAKEN))
            {
                let _done = Done(&self.job);
                // SAFETY: the job's `Loan` borrows it, and cannot end until `_done` is dropped. A job can be sent to any thread.
                unsafe { &mut *job.cast::<Job>() }.run();
            }
        }
    }
}

/// Spins, then lets other threads have the core, and in the end calls `rest` between tries.
fn wait_until(is_ready: impl Fn() -> bool, rest: fn()) {
    let mut start = None;
    loop {
        for _ in 0..256 {
            if is_ready() {
                return;
            }
            std::hint::spin_loop();
        }
        match start.get_or_insert_with(Instant::now).elapsed() {
            waited if waited > PATIENCE => {
                rest();
                start = None;
            }
            waited if waited > SPIN => thread::yield_now(),
            _ => {}
        }
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        for helper in &self.helpers {
            helper.mailbox.is_closed.store(true, Ordering::Relaxed);
            helper.thread.thread().unpark();
        }
    }
}
