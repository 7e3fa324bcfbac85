#![no_main]

tosakit_fuzz::target!(tosakit::layers::tflite::is_tflite, words);
