// A case's metrics over commits. Its figures stay unparsed until it is opened.

"use strict";

const COMMITS = JSON.parse(document.getElementById("commits").textContent)
  .map(([position, hash, subject, date]) => ({ position, hash, subject, date }));
const TONES = { worse: "--bad", better: "--good", spike: "--muted" };
// Beyond this many steps, their names would cover one another.
const NAMED_STEPS = 8;
const section = document.getElementById("case");
const panes = section.querySelector(".panes");
const choice = document.getElementById("choice");

function unpacked(steps) {
  let sum = 0;
  return steps.map((step) => (step === null ? null : (sum += step)));
}

function scaleOf(chart, figures) {
  if (chart.unit !== "bytes") return { unit: 1, name: chart.unit, say: (value) => value.toLocaleString("en") };
  const most = figures.reduce((a, b) => Math.max(a, Math.abs(b)), 0);
  const [unit, name] = SIZES.find(([unit]) => most >= 2 * unit) ?? SIZES.at(-1);
  return { unit, name, say: size };
}

// A gap is put in before each break, so that no line joins two machines.
function curve(history, values, scale, about) {
  const breaks = new Set(history.breaks.map(([at]) => at));
  const trace = { x: [], y: [], hovertext: [], hoverinfo: "text", mode: values.length > 120 ? "lines" : "lines+markers" };
  values.forEach((value, at) => {
    for (const y of breaks.has(at) ? [null, value] : [value]) {
      trace.x.push(history.commits[at].position);
      trace.y.push(y === null ? null : y / scale.unit);
      trace.hovertext.push(y === null ? "" : about(y, at));
    }
  });
  // A figure with no neighbour has no line to show it.
  const alone = trace.y.map((y, i) => y !== null && (trace.y[i - 1] ?? trace.y[i + 1] ?? null) === null);
  if (trace.mode === "lines" && alone.includes(true)) return { ...trace, mode: "lines+markers", marker: { size: alone.map((is) => is * 4), opacity: 1, line: { width: 0 } } };
  return { ...trace, marker: { size: 4 } };
}

function budgetLines(history, chart, scale) {
  const x = [...chart.budgets.map(([at]) => history.commits[at].position), history.commits.at(-1).position];
  return [1, 2].filter((side) => chart.budgets.some((budget) => budget[side] !== null)).map((side) => {
    // Each budget holds until the next, and where there is none the line stops.
    const y = chart.budgets.flatMap((budget) => Array(2).fill(budget[side] === null ? null : budget[side] / scale.unit));
    const last = chart.budgets.findLast((budget) => budget[side] !== null)[side];
    return {
      name: `Budget: at ${side === 1 ? "least" : "most"} ${scale.say(last)}`,
      x: x.slice(0, -1).flatMap((start, i) => [start, x[i + 1]]), y,
      mode: "lines", hoverinfo: "skip", line: { color: colour("--bad"), width: 1, dash: "dash" },
    };
  });
}

function overCommits(history, chart, values) {
  const scale = scaleOf(chart, values);
  const x = (at) => history.commits[at].position;
  const roomy = panes.clientWidth > 700;
  const bounds = new Set(unpacked(chart.bounds));
  const signed = (delta) => `${delta > 0 ? "+" : ""}${scale.say(delta)}`;
  const who = (at) => {
    const { hash, date, subject } = history.commits[at];
    return [`<b>${plain(hash)}</b> ${date}`, plain(subject)].filter(Boolean).join("<br>");
  };
  const notes = new Map([...history.breaks, ...chart.steps.map((step) => [step.to, step.text])]);
  const about = (value, at) => [who(at), `${bounds.has(at) ? "≥ " : ""}${scale.say(value)}`, plain(notes.get(at) ?? "")].filter(Boolean).join("<br>");

  const steps = chart.steps.filter((step) => !chart.steps.some((out) => out.kind === "spike" && step.kind === "spike" && out.to === step.from));
  const named = steps.length <= NAMED_STEPS && chart.wide && roomy;
  const middle = (x(0) + x(values.length - 1)) / 2;
  const data = [
    { ...curve(history, values, scale, about), name: "Worst rank", showlegend: false, line: { color: colour("--weights"), width: 1.5 } },
    ...budgetLines(history, chart, scale),
    {
      name: "Steps", showlegend: false, mode: "markers", hoverinfo: "skip", cliponaxis: false,
      x: steps.map((step) => x(step.to)), y: steps.map((step) => values[step.to] === null ? null : values[step.to] / scale.unit),
      marker: { size: 8, color: steps.map((step) => colour(TONES[step.kind])) },
    },
    {
      name: "Failed", mode: "markers", yaxis: "y2", hoverinfo: "text", cliponaxis: false,
      x: history.failures.map(([at]) => x(at)), y: history.failures.map(() => 0),
      hovertext: history.failures.map(([at, status]) => `${who(at)}<br>${status}`),
      marker: { symbol: "x-thin", size: 7, line: { width: 1.5, color: history.failures.map(([, status]) => colour(status === "oom" ? "--bad" : "--muted")) } },
    },
  ].filter((trace) => trace.x.length);

  const annotations = steps.filter((step) => named && step.kind !== "spike" && values[step.to] !== null).map((step) => ({
    x: x(step.to), y: values[step.to] / scale.unit, showarrow: false, xanchor: x(step.to) > middle / 4 ? "right" : "left",
    yanchor: step.delta > 0 ? "bottom" : "top", font: { color: colour(TONES[step.kind]), size: 11 },
    text: `${x(step.to) - x(step.from) > 1 ? `${plain(history.commits[step.from].hash)}..` : ""}${plain(history.commits[step.to].hash)} ${signed(step.delta)}`,
  }));
  const band = (start, end, more) => ({ x0: start, x1: end, yref: "paper", y0: 0, y1: 1, layer: "below", ...more });
  const heading = (text, tone) => ({ text, textangle: 0, font: { color: colour(tone), size: 11 }, yanchor: "bottom" });
  const shapes = [
    ...chart.creep.map((creep) => band(x(creep.from), x(creep.to), {
      type: "rect", line: { width: 0 }, fillcolor: `${colour("--graphs")}26`,
      label: { ...heading(`creep ${signed(creep.delta)}`, "--unsure"), textposition: "top center", padding: 0 },
    })),
    ...history.breaks.map(([at, reason]) => band((x(at - 1) + x(at)) / 2, (x(at - 1) + x(at)) / 2, {
      type: "line", line: { color: colour("--muted"), width: 1, dash: "dot" },
      label: history.breaks.length > 3 ? undefined : { ...heading(chart.wide ? plain(reason) : "break", "--muted"), textposition: "end", xanchor: x(at) > middle ? "right" : "left" },
    })),
  ];

  const [first, last] = [COMMITS[0].position, COMMITS.at(-1).position];
  const ticks = [...new Set((roomy ? [0, 1, 2, 3, 4] : [0, 2, 4]).map((i) => COMMITS.find((each) => each.position >= first + ((last - first) * i) / 4)))];
  const pad = (last - first) / 60 || 1;
  const strip = history.failures.length ? 0.1 : 0;
  const layout = {
    height: chart.wide ? 270 : 190, shapes, annotations, hovermode: "x", dragmode: "zoom", margin: { l: 64, r: 40 },
    hoverlabel: { align: "left", bgcolor: colour("--card"), bordercolor: colour("--muted"), font: { color: colour("--ink") } },
    xaxis: {
      range: [first - pad, last + pad], fixedrange: false, showgrid: false, anchor: "free", position: 0,
      tickvals: ticks.map((each) => each.position), ticktext: ticks.map((each) => plain(each.hash.slice(0, 7)) + (chart.wide ? `<br>${each.date}` : "")),
      tickangle: 0,
    },
    yaxis: { title: { text: scale.name }, domain: [strip, 1], fixedrange: false, exponentformat: "none" },
    yaxis2: { visible: false, fixedrange: true, domain: [0, strip || 0.01] },
  };
  return { data, layout };
}

function openCase(name) {
  const stored = document.querySelector(`script[data-case="${CSS.escape(name)}"]`);
  if (!stored) return false;
  const history = JSON.parse(stored.textContent);
  history.commits = unpacked(history.commits).map((at) => COMMITS[at]);
  choice.value = name;
  for (const chart of panes.querySelectorAll(".chart")) Plotly.purge(chart);
  panes.replaceChildren();
  document.getElementById("steady").textContent = history.steady.length ? `The same throughout: ${history.steady.join("; ")}.` : "";
  for (const chart of history.charts) {
    for (const [place, values] of [["", chart.values], ...chart.details]) {
      const figure = panes.appendChild(document.createElement("figure"));
      const title = `${chart.label}${place && `, on ${place}`}`;
      figure.classList.toggle("wide", chart.wide);
      figure.dataset.metric = chart.metric;
      figure.appendChild(document.createElement("h4")).textContent = title;
      const area = Object.assign(figure.appendChild(document.createElement("div")), { className: "chart", role: "img", ariaLabel: title });
      // A budget is for the worst rank's figure.
      const { data, layout } = overCommits(history, place ? { ...chart, budgets: [] } : chart, unpacked(values));
      plot(area, data, layout);
    }
  }
  return true;
}

function followLink() {
  if (!openCase(location.hash.slice(1))) return false;
  section.focus({ preventScroll: true });
  section.scrollIntoView();
  return true;
}

if (!followLink()) openCase(choice.value);
followLinks(followLink);
filterRows();
choice.addEventListener("change", () => {
  window.history.replaceState(null, "", `#${choice.value}`);
  openCase(choice.value);
});
dark.addEventListener("change", () => openCase(choice.value));
