use serde_json::{Value, json};

use crate::compare::result;
use crate::support::*;

/// Drags the slider to its middle as a mouse would, and writes down what is drawn before and after.
const DRIVER: &str = r#"<script>
// The slider acts on the next frame, and the browser's virtual time waits for timers but not for frames.
window.requestAnimationFrame = draw => setTimeout(() => draw(performance.now()), 16);
const chart = document.getElementById("chart1");
const drawn = () => ({
  label: chart.querySelector(".slider-group > .slider-label").textContent,
  values: chart.data[0].y,
  heights: [...chart.querySelectorAll(".barlayer .point path")].map(bar => bar.getBBox().height),
});
setTimeout(() => {
  const before = drawn(), rail = chart.querySelector(".slider-rail-touch-rect"), box = rail.getBoundingClientRect();
  const at = { bubbles: true, view: window, clientX: box.left + box.width / 2, clientY: box.top + 5 };
  ["mousedown", "mouseup"].forEach(type => rail.dispatchEvent(new MouseEvent(type, at)));
  setTimeout(() => {
    const legend = [...document.querySelectorAll(`#chart0 .legendtext`)].map(text => text.textContent);
    document.documentElement.textContent = JSON.stringify({ before, after: drawn(), legend, title: document.title }).replace(/</g, "(");
  }, 1000);
}, 1000);
</script>"#;

/// Clicks a map's box in the flame graph and then the lowest box, and writes down how wide two boxes are each time.
const ZOOMER: &str = r#"<script>
const graph = document.querySelector(".flame"), boxes = [...graph.querySelectorAll("button")];
const [hash, array] = ["flows_by_their_address", "settings"].map(map => boxes.find(box => box.textContent.includes(map)));
const widths = () => [hash, array].map(box => Math.round(100 * box.offsetWidth / graph.offsetWidth));
const before = widths();
array.click();
const zoomed = widths(), caption = graph.nextElementSibling.textContent;
boxes[0].click();
document.documentElement.textContent = JSON.stringify({ before, zoomed, caption, after: widths() });
</script>"#;

/// Opens `page.html` with a script added, and gives the JSON that the script leaves in its place.
fn seen_by(script: &str, sandbox: &Sandbox) -> Value {
    let names = ["chromium", "chromium-browser", "google-chrome"];
    let browser = names.into_iter().find(|name| is_installed(name));
    need(browser.is_some(), "Chromium; `scripts/setup test` installs it");
    sandbox.write("driven.html", sandbox.read("page.html") + script);
    let flags = "--headless --no-sandbox --disable-gpu --user-data-dir=profile --host-resolver-rules='MAP * ~NOTFOUND' --window-size=1200,900";
    let page = sandbox.path("driven.html");
    let browser = browser.unwrap();
    let run =
        sandbox.run(&format!("{browser} {flags} --virtual-time-budget=10000 --dump-dom file://{}", page.display()));
    let dom = &run.exits(0).stdout;
    let start = dom.find("{\"before").expect("the script ran");
    let end = dom.rfind('}').unwrap();
    serde_json::from_str(&dom[start..=end].replace("&gt;", ">")).unwrap()
}

#[test]
#[ignore = "needs Chromium"]
fn the_flame_graph_has_the_shares_as_widths_and_zooms() {
    let sandbox = Sandbox::new();
    let result = fixture("profile-stacks");
    sandbox.write("a.json", result.to_string()).run("tailcost report a.json -o page.html").exits(0);
    let seen = seen_by(ZOOMER, &sandbox);
    for (width, map) in list(&seen["before"]).iter().zip(list(&result["breakdown"]["map"]["parts"])) {
        assert!((width.as_f64().unwrap() - map["share"]["value"].as_f64().unwrap()).abs() < 2.0, "{seen}");
    }
    assert_eq!((&seen["zoomed"], &seen["after"]), (&json!([0, 100]), &seen["before"]));
    assert!(seen["caption"].as_str().unwrap().starts_with("bpf_map_lookup_elem [settings]: "));
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_draws_its_figures_and_the_slider_moves_them() {
    let sandbox = Sandbox::new();
    let hostile = "</script><script>document.title='x'</script><b>b";
    sandbox
        .write("a.json", result("a", 2.0, 100.0).to_string())
        .write("b.json", result(hostile, 10.0, 100.0).to_string());
    sandbox.run("tailcost report a.json b.json -o page.html").exits(0);
    let seen = seen_by(DRIVER, &sandbox);

    assert_eq!(seen["title"], "tailcost report");
    assert_eq!(seen["legend"], json!(["a", hostile.replace('<', "(")]));
    for (moment, hops) in [("before", 32), ("after", 16)] {
        let drawn = &seen[moment];
        let values = [40 + 2 * hops, 40 + 10 * hops];
        assert_eq!(drawn["label"], format!("Chain length: {hops}"));
        assert_eq!(drawn["values"], json!(values));
        let ratio = drawn["heights"][1].as_f64().unwrap() / drawn["heights"][0].as_f64().unwrap();
        assert!((ratio - f64::from(values[1]) / f64::from(values[0])).abs() < 0.05, "{drawn}");
    }
}

#[test]
fn the_svg_keeps_labels_as_text_and_clocks_never_share_a_chart() {
    let sandbox = Sandbox::new();
    let mut counted = result("<b>&", 17.0, 100.0);
    counted["environment"]["clock"] = json!("instructions");
    sandbox
        .write("a.json", result("a", 2.0, 100.0).to_string())
        .write("b.json", result("<b>&\u{ffff}", 3.0, 100.0).to_string())
        .write("c.json", counted.to_string());
    sandbox.run("tailcost report a.json b.json -o plot.svg").exits(0);
    assert!(sandbox.read("plot.svg").contains(r"&lt;b&gt;&amp;\u{ffff}"));
    sandbox.run("tailcost report a.json c.json").exits(0);
    assert_eq!(sandbox.read("report.html").matches("<h2>Cost against chain length").count(), 2);
}
