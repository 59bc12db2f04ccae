"use strict";

const panel = document.getElementById("case");
const dark = matchMedia("(prefers-color-scheme: dark)");

// A colour in a chart names a CSS variable.
function themed(key, value) {
  if (!key.endsWith("color") || typeof value !== "string") return value;
  return getComputedStyle(document.body).getPropertyValue(value).trim();
}

function colour(name) {
  return themed("color", name);
}

function draw(figure) {
  const stored = JSON.parse(figure.querySelector("script").textContent, themed);
  const { data, layout } = figure.matches(".timeline") ? overTime(figure, stored) : stored;
  if (figure.querySelector(".total")?.checked) {
    for (const trace of data) {
      let sum = 0;
      trace.y = trace.y.map((cost) => (sum += cost));
    }
  }
  const axis = { automargin: true, zeroline: false, fixedrange: true, ticklabelstandoff: 4 };
  axis.gridcolor = colour("--line");
  const look = {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("--muted") },
    paper_bgcolor: colour("--card"),
    plot_bgcolor: colour("--card"),
    margin: { t: 24, r: 16, b: 8, l: 8 },
    legend: { orientation: "h", traceorder: "normal", x: 0, y: 0, yref: "container", yanchor: "bottom" },
    hoverlabel: { namelength: -1 },
    showlegend: true,
    xaxis: axis,
    yaxis: axis,
  };
  const chart = figure.querySelector(".chart");
  chart.style.height = `${layout.height ?? 280}px`;
  const config = { displayModeBar: false, responsive: true, doubleClick: "reset", showTips: false };
  Plotly.newPlot(chart, data, { ...layout, height: undefined, template: { layout: look } }, config);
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
  addEventListener("hashchange", followLink);
  addEventListener("click", (event) => {
    if (event.target.closest("a")?.hash === location.hash) followLink();
  });
  panel.addEventListener("change", (event) => draw(event.target.closest("figure")));
  document.getElementById("filter").addEventListener("input", (event) => {
    const words = event.target.value.toLowerCase().split(/\s+/);
    for (const row of document.querySelectorAll("#all tbody tr")) {
      const text = `${row.cells[0].textContent} ${row.cells[1].textContent}`.toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
  });
}
