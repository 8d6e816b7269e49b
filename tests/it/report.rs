use serde_json::{Value, json};

use crate::compare::result;
use crate::support::*;

/// The fixtures behind a page of each kind.
pub const PAGES: [(&str, &str); 12] = [
    ("chain", "chain-cycles.json"),
    ("alternatives", "chain-all.json"),
    ("counted", "counted-6.1.json counted-6.1-hardened.json counted-6.12.json"),
    ("explained", "explain.json"),
    ("spread", "spread-mixture.json spread-object.json"),
    ("real-load", "syscall.json syscall-bench.json net.json net-object.json"),
    ("profile", "pipeline.json pipeline-tuned.json"),
    ("profiles", "profile-paths.json profile-vs.json profile-live-stats.json profile-live-idle.json"),
    ("tuned", "tune.json"),
    ("two-builds", "pipeline-vs.json"),
    ("two-runs", "counted-6.1.json counted-6.12.json"),
    ("unlike-runs", "chain.json chain-work.json"),
];

/// Moves the slider to its middle, hides the first line, and writes down what is drawn before and after.
const DRIVER: &str = r#"<script>
const slider = document.querySelector(".slider input"), section = slider.closest("section");
const shown = selector => [...section.querySelectorAll(selector)].filter(element => element.checkVisibility());
const drawn = () => ({
  label: section.querySelector("output").textContent,
  values: shown(".figure").map(figure => parseFloat(figure.textContent)),
  widths: shown(".track i").map(bar => bar.getBoundingClientRect().width),
  lines: [...document.querySelectorAll(".plot g")].filter(line => getComputedStyle(line).display != "none").length,
});
const before = drawn();
slider.value = slider.dataset.lengths.split(",").indexOf("16");
slider.dispatchEvent(new Event("input"));
document.querySelector(".lines input").click();
const legend = [...document.querySelectorAll("figcaption label")].map(label => label.textContent);
document.documentElement.textContent = JSON.stringify({ before, after: drawn(), legend, title: document.title }).replace(/</g, "(");
</script>"#;

/// Loads each page into a frame as narrow as a phone, uses its controls, prints it, and writes down what a reader gets.
const READER: &str = r#"<body><script>
onload = () => {
  const before = PAGES.map(page => {
    const frame = document.body.appendChild(document.createElement("iframe")), errors = [];
    frame.width = 360;
    const { contentDocument: inside, contentWindow: view } = frame;
    inside.open();
    view.addEventListener("error", error => errors.push(error.message));
    inside.write(page);
    inside.close();
    for (const slider of inside.querySelectorAll(".slider input")) slider.dispatchEvent(new Event("input"));
    for (const control of inside.querySelectorAll(".lines input, .flame button")) control.click();
    const folded = inside.body.innerText;
    view.dispatchEvent(new Event("beforeprint"));
    const { scrollWidth, clientWidth } = inside.documentElement;
    const [title, answer] = ["h1", ".answer"].map(selector => inside.querySelector(selector).innerText);
    const bars = [...inside.querySelectorAll(".bars:not([data-step])")].map(chart => chart.querySelectorAll(".row").length);
    return { errors, folded, printed: inside.body.innerText, overflow: scrollWidth - clientWidth, title, answer, bars };
  });
  document.documentElement.textContent = JSON.stringify({ before }).replace(/</g, "(");
};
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

    assert!(seen["title"].as_str().unwrap().starts_with("The cost of tail calls: (/script>"), "{seen}");
    assert_eq!(seen["legend"], json!(["a", hostile.replace('<', "(")]));
    for (moment, hops, lines) in [("before", 32, 2), ("after", 16, 1)] {
        let drawn = &seen[moment];
        let values = [40 + 2 * hops, 40 + 10 * hops];
        assert_eq!(
            [&drawn["label"], &drawn["values"], &drawn["lines"]],
            [&json!(hops.to_string()), &json!(values), &json!(lines)]
        );
        let ratio = drawn["widths"][1].as_f64().unwrap() / drawn["widths"][0].as_f64().unwrap();
        assert!((ratio - f64::from(values[1]) / f64::from(values[0])).abs() < 0.05, "{drawn}");
    }
}

#[test]
#[ignore = "needs Chromium"]
fn every_kind_of_page_fits_a_phone_and_shows_no_template_key_or_script_error() {
    let sandbox = Sandbox::new();
    let draw = |(_, files): (&str, &str)| {
        let paths = files.split(' ').map(|name| format!("'{ROOT}/tests/fixtures/results/{name}'"));
        sandbox.run(&format!("tailcost report {}", Vec::from_iter(paths).join(" "))).exits(0);
        sandbox.read("report.html")
    };
    let mut pages = PAGES.map(draw).to_vec();
    pages.push(pages[0].replace("let unfolded", "planted(); let unfolded"));
    sandbox.write(
        "page.html",
        format!(
            "<meta charset=utf-8><script>const PAGES = {}</script>",
            json!(pages).to_string().replace('<', "\\u003c")
        ),
    );
    let seen = seen_by(READER, &sandbox);
    let (planted, seen) = list(&seen["before"]).split_last().unwrap();
    assert!(planted["errors"][0].as_str().unwrap().contains("planted"), "a script's error is noticed");
    assert_eq!(seen.len(), PAGES.len());
    for ((name, _), page) in PAGES.iter().zip(seen) {
        let text = |field: &str| page[field].as_str().unwrap();
        assert_eq!((&page["errors"], &page["overflow"]), (&json!([]), &json!(0)), "{name}");
        for leftover in
            ["%{", "{}", "undefined", "NaN", "Some(", "&amp;amp;", "prog_type", "per_hop", "per_run", "kind="]
        {
            assert!(!text("folded").contains(leftover), "{name} shows {leftover}");
        }
        assert!(!text("folded").contains("Estimator") && text("printed").contains("Estimator"), "{name}");
        assert!(!text("folded").contains("no_guest_host"), "{name} repeats the kernel's command line");
        assert!(list(&page["bars"]).iter().all(|bars| bars.as_u64() > Some(1)), "{name} has a chart of one bar");
        let sentences = text("answer").matches(". ").count() + 1;
        assert!(!text("title").is_empty() && (2..=3).contains(&sentences), "{name}: {}", text("answer"));
    }
}

/// The text of a page's first element of this tag.
fn first<'a>(page: &'a str, tag: &str) -> &'a str {
    let (_, rest) = page.split_once(&format!("<{tag}>")).unwrap();
    rest.split_once(&format!("</{}>", tag.split(' ').next().unwrap())).unwrap().0
}

#[test]
fn two_runs_get_the_verdict_that_compare_gives_on_the_same_terms() {
    let sandbox = Sandbox::new();
    sandbox
        .write("old/k.json", result("k", 10.0, 100.0).to_string())
        .write("new/k.json", result("k", 12.0, 100.0).to_string());
    for (arguments, verdict) in
        [("old new", "slower"), ("new old", "faster"), ("old new --threshold 50%", "slower-under-threshold")]
    {
        sandbox.run(&format!("tailcost report {arguments}")).exits(0);
        assert_eq!(sandbox.run(&format!("tailcost compare {arguments} --json")).json()["verdict"], verdict);
        assert!(
            first(&sandbox.read("report.html"), "p class=answer")
                .starts_with(&format!("<b class=\"verdict {verdict}\">"))
        );
    }
    assert_eq!(first(&sandbox.read("report.html"), "h1"), "The cost of tail calls: new/k.json against old/k.json");
    sandbox.run("tailcost report old --threshold 1%").exits(0).says("--allow-changed-verdict are not used");
}

#[test]
fn the_answer_keeps_a_verdict_among_other_results_and_calls_a_count_a_count() {
    let sandbox = Sandbox::new();
    let answer = |names: &[&str]| {
        for name in names {
            sandbox.write(name, fixture(name).to_string());
        }
        sandbox.run(&format!("tailcost report {}", names.join(" "))).exits(0);
        first(&sandbox.read("report.html"), "p class=answer").to_owned()
    };
    let alone = answer(&["pipeline-vs"]);
    assert!(alone.contains("Verdict: faster<") && alone.contains("part of it is in the hops"), "{alone}");
    assert_eq!(answer(&["pipeline", "pipeline-tuned", "pipeline-vs"]), alone);
    assert_eq!(answer(&["chain", "pipeline-vs"]), alone);
    let counted = answer(&["counted-6.1", "counted-6.12"]);
    assert!(counted.contains("runs more instructions") && !counted.contains("is slower"), "{counted}");
}

#[test]
fn a_name_stays_text_wherever_a_profile_has_it() {
    let sandbox = Sandbox::new();
    for name in ["pipeline", "pipeline-tuned", "pipeline-vs"] {
        let mut text = fixture(name).to_string();
        for word in ["ingress", "ipv4", "pipeline", "answered", "XDP_TX", "index", "warning\"", "7.3"] {
            text = text.replace(&format!(":\"{word}"), &format!(":\"<script src=x>\\\"{word}"));
            text = text.replace(&format!("[\"{word}"), &format!("[\"<script src=x>\\\"{word}"));
        }
        sandbox.write("odd.json", text).run("tailcost report odd.json").exits(0);
        let page = sandbox.read("report.html");
        assert!(
            page.matches("&lt;script src=x&gt;&quot;").count() > 10 && page.matches("<script").count() == 1,
            "{name}"
        );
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
