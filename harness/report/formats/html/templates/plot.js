// What a run's page and a trend's share.

"use strict";

const dark = matchMedia("(prefers-color-scheme: dark)");

// A colour in a chart names a CSS variable.
function themed(key, value) {
  if (!key.endsWith("color") || typeof value !== "string") return value;
  return getComputedStyle(document.body).getPropertyValue(value).trim();
}

function colour(name) {
  return themed("color", name);
}

const SIZES = [[2 ** 30, "GiB", 2], [2 ** 20, "MiB", 1], [2 ** 10, "KiB", 1]];

function size(bytes) {
  const [unit, name, digits] = SIZES.find(([unit]) => Math.abs(bytes) >= unit) ?? [1, "B", 0];
  return `${(bytes / unit).toFixed(digits).replace(/\.0$/, "")} ${name}`;
}

// plotly.js reads tags, entities and $math$ in every label, and wraps none.
function plain(text) {
  const lines = text.match(/.{1,70}/gsu) ?? [];
  if (lines.length > 4) lines.splice(2, lines.length - 3, "…");
  return lines.map((line) => line.replace(/[&<>$]/g, (c) => `&#${c.charCodeAt(0)};`)).join("<br>");
}

function plot(chart, data, layout) {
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
  chart.style.height = `${layout.height ?? 280}px`;
  const config = { displayModeBar: false, responsive: true, doubleClick: "reset", showTips: false };
  Plotly.newPlot(chart, data, { ...layout, height: undefined, template: { layout: look } }, config);
}

function followLinks(followLink) {
  addEventListener("hashchange", followLink);
  addEventListener("click", (event) => {
    if (event.target.closest("a")?.hash === location.hash) followLink();
  });
}

function filterRows() {
  document.getElementById("filter").addEventListener("input", (event) => {
    const words = event.target.value.toLowerCase().split(/\s+/);
    for (const row of document.querySelectorAll("#all tbody tr")) {
      const text = `${row.cells[0].textContent} ${row.cells[1].textContent}`.toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
  });
}
