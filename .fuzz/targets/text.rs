#![no_main]

tosakit_fuzz::target!(tosakit::tosa::text::is_text, tokens);
