#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    (pannier_properties::CONFIG.check)(bytes);
});
