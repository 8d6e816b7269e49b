//! How many digits of a figure are stored.

/// Drops digits far below any clock's resolution, which would only swell the file.
pub(super) fn tidy(value: f64) -> f64 {
    // Adding zero turns -0 into 0.
    (value * 1e6).round() / 1e6 + 0.0
}
