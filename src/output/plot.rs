//! Plots in plain characters, which survive a pipe, a log file and a mail.

const WIDTH: usize = 67;
const HEIGHT: usize = 9;
const MARKS: &[u8] = b"o+x*#=%@~^&$";

/// Points of cost against length, with a mark for each series and a legend.
pub fn scatter(series: &[(String, Vec<(f64, f64)>)], unit: &str) -> String {
    let points = || series.iter().flat_map(|(_, points)| points);
    let (right, top) = points().fold((1.0f64, 1.0f64), |(x, y), point| (x.max(point.0), y.max(point.1)));
    let mut rows = vec![[' '; WIDTH]; HEIGHT];
    let mark = |nth: usize| char::from(MARKS[nth % MARKS.len()]);
    // The first series is drawn last, so that it stays on top.
    for (nth, (_, points)) in series.iter().enumerate().rev() {
        for (x, y) in points {
            let (column, row) = ((x / right * (WIDTH - 1) as f64).round(), (y / top * (HEIGHT - 1) as f64).round());
            rows[HEIGHT - 1 - row as usize][column as usize] = mark(nth);
        }
    }
    let mut text = String::new();
    for (nth, row) in rows.iter().enumerate() {
        let label = if nth % 4 == 0 {
            format!("{:.0}", top * (HEIGHT - 1 - nth) as f64 / (HEIGHT - 1) as f64)
        } else {
            String::new()
        };
        text += format!("{label:>7} |{}", String::from_iter(row)).trim_end();
        text += "\n";
    }
    let legend: Vec<String> =
        series.iter().enumerate().map(|(nth, (name, _))| format!("{} {name}", mark(nth))).collect();
    text + &format!("{unit:>7} +0{:-^1$}{right:->2.0}\n", " hops ", WIDTH - 3)
        + &format!("{:9}{}\n", "", crate::util::text::printable(&legend.join("   ")))
}

/// Columns whose height goes by the square root of the count, so that a rare path still shows.
pub fn histogram(histogram: &crate::results::Histogram, unit: &str) -> String {
    const ROWS: usize = 4;
    let most = histogram.counts.iter().copied().max().unwrap_or(0).max(1) as f64;
    let wide = (WIDTH / histogram.counts.len().max(1)).clamp(1, 8);
    let row = |row: usize| {
        let mark = |count: &u64| ((*count as f64 / most).sqrt() * 3.0 * ROWS as f64).round() as usize;
        let marks: String = histogram
            .counts
            .iter()
            .map(|count| [" ", ".", ":", "#"][mark(count).saturating_sub(3 * row).min(3)].repeat(wide))
            .collect();
        format!("  |{marks}").trim_end().to_owned() + "\n"
    };
    let (left, right) = (
        format!("{:.0} ", histogram.start),
        format!(" {:.0} {unit}", histogram.start + histogram.width * histogram.counts.len() as f64),
    );
    (0..ROWS).rev().map(row).collect::<String>() + &format!("  +{left:-<0$}{right}\n", wide * histogram.counts.len())
}
