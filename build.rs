//! Packs plotly.js for the report. The binary travels into guests and to hosts, so its size is time.

use std::io::Write;
use std::path::PathBuf;

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    // The bundle's second script is a TeX renderer, which would typeset labels that have dollar signs.
    let bundle = plotly::Plot::offline_js_sources();
    let library = bundle.split_inclusive("</script>").next().expect("the bundle has a script");
    let path = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets it")).join("plotly.html.gz");
    let mut packed = flate2::write::GzEncoder::new(std::fs::File::create(path)?, flate2::Compression::default());
    packed.write_all(library.as_bytes())?;
    packed.finish().map(drop)
}
