#![no_main]

tosakit_fuzz::target!(tosakit::layers::armnn::is_armnn, words);
