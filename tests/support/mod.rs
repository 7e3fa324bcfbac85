//! `.tflite` files for the tests.

#![allow(dead_code, reason = "each test crate uses a part")]

pub mod tflite;
