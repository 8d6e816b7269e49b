//! How many digits of a figure are stored.

/// Drops digits far below any clock's resolution, which would only swell the file.
pub(super) fn tidy(value: f64) -> f64 {
    // Adding zero turns -0 into 0.
    (value * 1e6).round() / 1e6 + 0.0
}

/// No reading comes near this size. Numbers below it can be squared and summed without overflow.
pub const LARGEST_READING: f64 = 1e100;
