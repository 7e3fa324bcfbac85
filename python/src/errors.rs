//! Runs Rust code for Python: without the GIL, and with errors and panics as the exceptions of `tosakit.errors`.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use pyo3::exceptions::PyOSError;
use pyo3::import_exception;
use pyo3::prelude::*;
use tosakit::cli::shared;
use tosakit::tosa::{flatbuffer, text};
use tosakit::{Error, LoadError, RunError};

import_exception!(tosakit.errors, FormatError);
import_exception!(tosakit.errors, InternalError);
import_exception!(tosakit.errors, InvalidGraphError);
import_exception!(tosakit.errors, LimitError);
import_exception!(tosakit.errors, UnpredictableError);
import_exception!(tosakit.errors, UnsupportedError);
import_exception!(tosakit.errors, UsageError);

pub fn work<T: Send>(py: Python, job: impl FnOnce() -> Result<T, Error> + Send) -> PyResult<T> {
    match py.detach(|| catch_unwind(AssertUnwindSafe(job))) {
        Ok(result) => result.map_err(exception),
        Err(panic) => {
            let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            let message = message.unwrap_or("a panic").to_owned();
            Err(InternalError::new_err((message, "this is a bug in tosakit; please report it with the model")))
        }
    }
}

pub fn exception(error: Error) -> PyErr {
    let raise = match error.cause() {
        Error::Io(cause) => return os_error(&error, cause),
        Error::Tosa(flatbuffer::Error::Invalid { .. })
        | Error::Text(text::Error::Invalid { .. })
        | Error::Load(LoadError::Invalid(_))
        | Error::Run(RunError::Invalid(_)) => InvalidGraphError::new_err,
        Error::UnknownFormat(_)
        | Error::Tflite(_)
        | Error::Armnn(_)
        | Error::Json(_)
        | Error::Tosa(_)
        | Error::Text(_) => FormatError::new_err,
        Error::Unsupported(_)
        | Error::BeyondTarget { .. }
        | Error::Load(LoadError::Unsupported(_) | LoadError::UnknownCustom { .. }) => UnsupportedError::new_err,
        Error::Load(LoadError::TooLarge { .. }) | Error::Run(RunError::LoopLimit { .. }) | Error::Picture(_) => {
            LimitError::new_err
        }
        Error::Run(RunError::Unpredictable { .. }) => UnpredictableError::new_err,
        _ => UsageError::new_err,
    };
    raise((error.to_string(), advice(&error)))
}

/// The command's advice, unless that is about its flags.
fn advice(error: &Error) -> Option<&'static str> {
    Some(match error.cause() {
        Error::Tosa(flatbuffer::Error::Invalid { .. }) | Error::Load(LoadError::Invalid(_)) => {
            "tosakit.validate lists each fault with its rule, for the graph's producer to mend"
        }
        Error::Unsupported(_) | Error::Load(LoadError::Unsupported(_)) => {
            "Model(..., from_=, until=) takes the part between such layers; `tosakit support` lists the supported ones"
        }
        Error::BeyondTarget { .. } => "lower the original model for this target",
        Error::Load(LoadError::TooLarge { .. }) => {
            "use a smaller batch or image, with Model(..., shapes=) if the model allows it; max_memory raises the limit of a whole graph"
        }
        Error::Run(RunError::LoopLimit { .. }) => "if the loop does end, raise max_iterations",
        Error::Run(RunError::Unpredictable { .. }) => {
            "there is no defined result for these inputs; give others, or mend that layer"
        }
        _ => return shared::advice(error),
    })
}

/// What `open` would raise. `cause` is that of `error`.
fn os_error(error: &Error, cause: &io::Error) -> PyErr {
    let (Some(code), Error::InFile { path, .. }) = (cause.raw_os_error(), error) else {
        return io::Error::new(cause.kind(), error.to_string()).into();
    };
    let reason = cause.to_string().replace(&format!(" (os error {code})"), "");
    // Windows reads the last argument, and other systems the first.
    PyOSError::new_err((code, reason, path.as_os_str().to_owned(), code))
}
