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
        + &format!("{:9}{}\n", "", crate::text::printable(&legend.join("   ")))
}
