//! `.tflite` and `.armnn` files for the tests, and a folder to run the command in.

#![allow(dead_code, reason = "each test crate uses a part")]

pub mod armnn;
pub mod faults;
#[cfg(feature = "cli")]
pub mod folder;
pub mod tflite;
pub mod tflite_samples;
