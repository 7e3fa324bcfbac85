#![no_main]

tosakit_fuzz::target!(tosakit::tosa::flatbuffer::is_tosa, words);
