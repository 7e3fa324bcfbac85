//! What to do about an error whose own message does not say.

use std::io::ErrorKind;

use crate::layers::{armnn, json, tflite};
use crate::tosa::{flatbuffer, text};
use crate::{Error, LoadError, RunError, npy};

/// The text of the `help:` line, if there is one.
pub fn advice(error: &Error) -> Option<&'static str> {
    const COPY_AGAIN: &str = "copy or export the file again, in binary mode, and compare its size with the original's";
    Some(match error.cause() {
        Error::Io(error) => match error.kind() {
            ErrorKind::NotFound => "check the path; the folder of a file to write must exist",
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
                "check the permissions, or name another path"
            }
            ErrorKind::IsADirectory => "name a file, not a folder",
            ErrorKind::NotADirectory | ErrorKind::AlreadyExists => {
                "a file is in the way of a folder; name another path"
            }
            ErrorKind::StorageFull => "free some space, or write to another disk",
            _ => return None,
        },
        Error::UnknownFormat(_) => {
            "convert other models to .tflite, and MLIR to .tosa with `tosa-translate --serialize`"
        }
        Error::Tflite(tflite::Error::Damaged(_))
        | Error::Armnn(armnn::Error::NotArmnn)
        | Error::Tosa(flatbuffer::Error::Damaged(_))
        | Error::Npy(npy::Error::Data(_)) => COPY_AGAIN,
        Error::Tosa(flatbuffer::Error::Version(_) | flatbuffer::Error::LaterOperators(_)) => {
            "have the producer write TOSA 1.0, or run `tosakit lower` on the original model"
        }
        Error::Tosa(flatbuffer::Error::Invalid { .. }) | Error::Load(LoadError::Invalid(_)) => {
            "`tosakit validate FILE --json` lists each fault with its rule, for the graph's producer to mend"
        }
        Error::Json(json::Error::Syntax(_) | json::Error::Graph(_)) => {
            "`tosakit show MODEL -o graph.json` writes a valid graph to compare with"
        }
        Error::Json(json::Error::Version(_)) | Error::Text(text::Error::Version(_)) => "use a later tosakit",
        Error::Text(text::Error::Encoding) => "save the file as UTF-8",
        Error::Npy(npy::Error::Header(_)) => "write each tensor to a file of its own with `numpy.save`",
        Error::Npy(npy::Error::Type { .. } | npy::Error::Element(_)) | Error::Run(RunError::Type { .. }) => {
            "nothing is cast or quantized for you: save the array in the type and shape that `tosakit show` lists"
        }
        Error::Unsupported(_) | Error::Load(LoadError::Unsupported(_)) => {
            "--from and --until take the part between such layers; `tosakit support` lists the supported ones"
        }
        Error::BeyondTarget { .. } => "lower the original model with this --target",
        Error::Load(LoadError::UnknownCustom { .. }) => {
            "give it a function with `Options::register` of the Rust library"
        }
        Error::Load(LoadError::TooLarge { .. }) => {
            "use a smaller batch or image, with --shape if the model allows it; --max-memory raises the limit of a whole graph"
        }
        Error::Run(RunError::LoopLimit { .. }) => "if the loop does end, raise --max-iterations",
        Error::Run(RunError::Unpredictable { .. }) => {
            "there is no defined result for these inputs; give others with --input, or mend that layer"
        }
        _ => return None,
    })
}
