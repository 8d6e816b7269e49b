// The page reads without this script. It moves sliders, hides lines, zooms flame graphs, and unfolds all for print.
for (const slider of document.querySelectorAll(".slider input")) {
  slider.oninput = () => {
    const section = slider.closest("section");
    section.querySelector("output").textContent = slider.dataset.lengths.split(",")[slider.value];
    for (const bars of section.querySelectorAll("[data-step]")) bars.hidden = bars.dataset.step != slider.value;
  };
}
for (const box of document.querySelectorAll(".lines input")) {
  const line = box.closest("figure").querySelectorAll(".plot g")[box.value];
  box.onchange = () => line.classList.toggle("off", !box.checked);
}
for (const graph of document.querySelectorAll(".flame")) {
  graph.onclick = ({ target }) => {
    if (target.tagName != "BUTTON") return;
    for (const box of graph.querySelectorAll(".zoomed")) box.classList.remove("zoomed");
    for (let box = target.parentNode; box != graph; box = box.parentNode) box.classList.add("zoomed");
    graph.nextElementSibling.textContent = target.title;
  };
}
let unfolded = [];
onbeforeprint = () => {
  unfolded = [...document.querySelectorAll("details:not([open])")];
  for (const fold of unfolded) fold.open = true;
};
onafterprint = () => {
  for (const fold of unfolded) fold.open = false;
};
