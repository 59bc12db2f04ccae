"use strict";

const panel = document.getElementById("case");

function draw(figure) {
  const stored = JSON.parse(figure.querySelector("script").textContent, themed);
  const { data, layout } = figure.matches(".timeline") ? overTime(figure, stored) : stored;
  if (figure.querySelector(".total")?.checked) {
    for (const trace of data) {
      let sum = 0;
      trace.y = trace.y.map((cost) => (sum += cost));
    }
  }
  plot(figure.querySelector(".chart"), data, layout);
}

function drawVisible(root) {
  for (const figure of root.querySelectorAll("figure")) {
    if (!figure.closest("details:not([open])")) draw(figure);
  }
}

// Cases wait in templates, which cost the browser no layout, until one is opened.
function openCase(name) {
  const template = document.querySelector(`template[data-case="${CSS.escape(name)}"]`);
  if (!template) return false;
  for (const chart of panel.querySelectorAll(".chart")) Plotly.purge(chart);
  panel.replaceChildren(template.content.cloneNode(true));
  document.querySelector(".tile[aria-current]")?.removeAttribute("aria-current");
  document.querySelector(`.tile[href="#${name}"]`)?.setAttribute("aria-current", "true");
  drawVisible(panel);
  return true;
}

function followLink() {
  if (!openCase(location.hash.slice(1))) return false;
  panel.focus({ preventScroll: true });
  panel.scrollIntoView();
  return true;
}

for (const search of document.querySelectorAll(".search > details")) {
  search.addEventListener("toggle", () => drawVisible(search));
  drawVisible(search);
}
dark.addEventListener("change", () => drawVisible(document));

if (panel) {
  if (!followLink()) openCase(panel.dataset.first);
  panel.addEventListener("change", (event) => draw(event.target.closest("figure")));
  followLinks(followLink);
  filterRows();
}
