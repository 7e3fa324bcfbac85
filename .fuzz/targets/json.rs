#![no_main]

tosakit_fuzz::target!(tosakit::layers::json::is_json, tokens);
