//! Charts as figures for plotly.js. Sliders, hovering and hiding are all its own, so the page has no code of ours.

use serde_json::{Value, json};

use super::COLOURS;
use super::charts::{Chart, Position, Series, Shape};

const DASHES: [&str; 4] = ["solid", "dash", "dot", "dashdot"];
const PATTERNS: [&str; 4] = ["", "/", ".", "x"];

/// The library in its script element, as `build.rs` packed it.
pub fn script() -> String {
    let packed = include_bytes!(concat!(env!("OUT_DIR"), "/plotly.html.gz"));
    std::io::read_to_string(flate2::read::GzDecoder::new(&packed[..])).expect("the build packed valid text")
}

/// plotly.js reads tags and templates in its text.
fn inert(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace("%{", "%&#123;")
}

fn colour(nth: usize, opacity: f64) -> String {
    let (red, green, blue) = COLOURS[nth % COLOURS.len()];
    format!("rgba({red},{green},{blue},{opacity})")
}

fn xs(series: &Series) -> Vec<Value> {
    let x = |(position, _): &(Position, _)| match position {
        Position::Number(number) => json!(number),
        Position::Name(name) => json!(inert(name)),
    };
    series.points.iter().map(x).collect()
}

fn ys(series: &Series) -> Vec<f64> {
    series.points.iter().map(|(_, estimate)| estimate.value).collect()
}

/// The lower ends of the intervals, and the upper ones.
fn bounds(series: &Series) -> (Vec<f64>, Vec<f64>) {
    series.points.iter().map(|(_, estimate)| estimate.interval.unwrap_or((estimate.value, estimate.value))).unzip()
}

fn intervals(series: &Series) -> Vec<String> {
    series
        .points
        .iter()
        .map(|(_, estimate)| {
            estimate.interval.map(|(low, high)| format!(" ({low:.2} to {high:.2})")).unwrap_or_default()
        })
        .collect()
}

fn error_bars(series: &Series) -> Value {
    let (lows, highs) = bounds(series);
    let from_value =
        |ends: Vec<f64>| ends.iter().zip(ys(series)).map(|(end, value)| (end - value).abs()).collect::<Vec<f64>>();
    let visible = lows != highs;
    json!({ "array": from_value(highs), "arrayminus": from_value(lows), "visible": visible, "color": "#888", "thickness": 1.2 })
}

fn traces(shape: &Shape, nth: usize, series: &Series) -> Vec<Value> {
    let style = nth / COLOURS.len() % DASHES.len();
    let mut trace = json!({
        "name": inert(&series.name), "legendgroup": nth, "x": xs(series), "y": ys(series), "customdata": intervals(series),
        "hovertemplate": "%{fullData.name}<br>%{x}: %{y:,.2f}%{customdata}<extra></extra>",
        "marker": { "color": colour(nth, 1.0), "size": 4, "pattern": { "shape": PATTERNS[style] } },
        "line": { "color": colour(nth, 1.0), "dash": DASHES[style], "width": 2 },
    });
    let mut band = None;
    let particular = match shape {
        Shape::Lines => {
            let (lows, highs) = bounds(series);
            let outline: (Vec<Value>, Vec<f64>) =
                xs(series).into_iter().zip(highs).chain(xs(series).into_iter().zip(lows).rev()).unzip();
            band = Some(json!({
                "x": outline.0, "y": outline.1, "fill": "toself", "fillcolor": colour(nth, 0.2), "mode": "none",
                "legendgroup": nth, "showlegend": false, "hoverinfo": "skip",
            }));
            json!({ "mode": "lines+markers" })
        }
        Shape::Histogram => {
            json!({ "mode": "lines", "line": { "shape": "hvh", "color": colour(nth, 1.0) }, "fill": "tozeroy", "fillcolor": colour(nth, 0.25) })
        }
        Shape::Bars | Shape::Slider { .. } => json!({ "type": "bar", "error_y": error_bars(series) }),
        Shape::Stacked => json!({
            "type": "bar", "orientation": "h", "x": ys(series), "y": xs(series), "textposition": "inside", "insidetextanchor": "middle",
            "texttemplate": "%{fullData.name}<br>%{x:.1f}%", "hovertemplate": "%{fullData.name}: %{x:.1f}%%{customdata}<extra></extra>",
        }),
    };
    particular.as_object().into_iter().flatten().for_each(|(key, value)| trace[key] = value.clone());
    band.into_iter().chain([trace]).collect()
}

pub fn figure(chart: &Chart) -> Value {
    let axis = |title: &str| json!({ "title": { "text": inert(title) }, "automargin": true, "gridcolor": "#8884", "zerolinecolor": "#888", "rangemode": "tozero" });
    let mut layout = json!({
        "xaxis": axis(&chart.x_title), "yaxis": axis(&chart.y_title), "height": (150 + 20 * chart.series.len()).clamp(460, 800), "showlegend": true, "hovermode": "closest",
        "margin": { "t": 30, "r": 10 }, "paper_bgcolor": "rgba(0,0,0,0)", "plot_bgcolor": "rgba(0,0,0,0)",
        "legend": { "tracegroupgap": 0 }, "font": { "family": "system-ui, sans-serif", "size": 13 },
    });
    match &chart.shape {
        Shape::Lines => {}
        Shape::Histogram => layout["xaxis"]["rangemode"] = json!("normal"),
        Shape::Bars => layout["xaxis"]["type"] = json!("category"),
        Shape::Stacked => {
            (layout["xaxis"], layout["yaxis"]) =
                (axis(&chart.y_title), json!({ "visible": false, "type": "category" }));
            (layout["barmode"], layout["height"], layout["legend"]["traceorder"]) =
                (json!("stack"), json!(240), json!("normal"));
        }
        Shape::Slider { steps, active } => {
            let step = |(hops, series): &(u64, Vec<Series>)| {
                let each = |part: fn(&Series) -> Value| series.iter().map(part).collect::<Value>();
                let change = json!({
                    "x": each(|one| json!(xs(one))), "y": each(|one| json!(ys(one))),
                    "customdata": each(|one| json!(intervals(one))), "error_y": each(error_bars),
                });
                json!({ "label": hops.to_string(), "method": "restyle", "args": [change] })
            };
            let steps: Vec<Value> = steps.iter().map(step).collect();
            layout["sliders"] = json!([{ "steps": steps, "active": active, "currentvalue": { "prefix": "Chain length: " }, "pad": { "t": 50 } }]);
            (layout["xaxis"]["type"], layout["height"]) = (json!("category"), json!(520));
        }
    }
    let data: Vec<Value> =
        chart.series.iter().enumerate().flat_map(|(nth, series)| traces(&chart.shape, nth, series)).collect();
    json!({ "data": data, "layout": layout, "config": { "responsive": true, "displaylogo": false } })
}
