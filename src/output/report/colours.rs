//! The colours of series.

use plotters::style::RGBColor;

/// These can be told apart with the common kinds of colour blindness, and are legible on white and on near-black.
const COLOURS: [RGBColor; 9] = [
    RGBColor(0x2f, 0x86, 0xd6),
    RGBColor(0xe6, 0x8a, 0x00),
    RGBColor(0x12, 0xa3, 0x7a),
    RGBColor(0xd9, 0x48, 0x3b),
    RGBColor(0x9a, 0x6b, 0xd6),
    RGBColor(0xa8, 0x7a, 0x52),
    RGBColor(0xe0, 0x6f, 0xb4),
    RGBColor(0x84, 0x8c, 0x96),
    RGBColor(0x9b, 0xa8, 0x1e),
];

pub fn colour(series_index: usize) -> RGBColor {
    COLOURS[series_index % COLOURS.len()]
}

/// How often the colours ran out before this series. Dashes tell the rounds apart.
pub fn round(series_index: usize) -> usize {
    series_index / COLOURS.len()
}

pub fn in_css(series_index: usize) -> String {
    let RGBColor(red, green, blue) = colour(series_index);
    format!("#{red:02x}{green:02x}{blue:02x}")
}
