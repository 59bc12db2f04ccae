// Memory over time. One rank is drawn in its parts, and each of the others as its total.
// The traces are built here, as Python would have to store them once for each choice of rank.

"use strict";

const LANE = 24;

function summed(steps, unit) {
  let sum = 0;
  return steps.map((step) => (sum += step) * unit);
}

function unpack(rank, { block, tick }) {
  const [allocated, reserved, nonTorch] = [rank.allocated, rank.reserved, rank.nonTorch].map((steps) => summed(steps, block));
  const marks = {};
  for (const [kind, [steps, labels]] of Object.entries(rank.marks)) {
    marks[kind] = summed(steps, tick).map((at, i) => ({ at, label: labels[i] }));
  }
  const total = reserved.map((bytes, i) => bytes + nonTorch[i]);
  const baseline = rank.baseline && { seconds: summed(rank.baseline.seconds, tick), total: summed(rank.baseline.total, block) };
  return { ...rank, seconds: summed(rank.seconds, tick), allocated, reserved, nonTorch, total, marks, baseline };
}

// The value at x of the line through (xs, ys), which is level beyond its ends.
function along(xs, ys, x) {
  const next = xs.findIndex((each) => each > x);
  if (next <= 0) return ys.at(next);
  return ys[next - 1] + ((ys[next] - ys[next - 1]) * (x - xs[next - 1])) / (xs[next] - xs[next - 1]);
}

// Memory stays as one sample found it until the next.
function heldAt({ seconds, total }, at) {
  return total[Math.max(seconds.findLastIndex((each) => each <= at), 0)];
}

// Where a time goes on the x axis. With `spread`, samples are evenly spaced, and each phase or
// test gets an equal share besides.
function clock(ranks, shown, spread) {
  const moments = (rank) => [...rank.seconds, ...Object.values(rank.marks).flat().map((mark) => mark.at)];
  const all = ranks.flatMap(moments);
  const [start, end] = [Math.min(...all), Math.max(...all)];
  const digits = end - start < 10 ? 3 : end - start < 1000 ? 2 : 1;
  const say = (at) => `${at.toFixed(digits)} s`;
  const title = (more) => ({ text: `since the launch${more}`, font: { size: 11 }, standoff: 4 });
  if (!spread || start === end) {
    const pad = (end - start) / 100 || 1;
    return { x: (at) => at, say, axis: { range: [start - pad, end + pad], ticksuffix: " s", title: title("") } };
  }
  // Another engine may have run before or after this one, and needs room too.
  const outside = all.filter((at) => at < shown.seconds[0] || at > shown.seconds.at(-1));
  const others = outside.sort((a, b) => a - b).filter((_, i) => i % ranks.length === 0);
  const edges = [...shown.marks.phase, ...shown.marks.test].map((mark) => mark.at);
  const knots = [...new Set([start, end, ...shown.seconds, ...edges, ...others])].sort((a, b) => a - b);
  const widths = knots.map((_, i) => Math.min(i, 1));
  const named = [...stretches(shown, "phase"), ...stretches(shown, "test")];
  for (const { at, until } of named) {
    const own = [...knots.keys()].filter((i) => knots[i] > at && knots[i] <= until);
    for (const i of own) widths[i] += (1.5 * knots.length) / named.length / own.length;
  }
  const places = summed(widths, 1);
  const last = places.at(-1);
  const tickvals = Array.from({ length: 8 }, (_, i) => (last * i) / 8);
  const ticktext = tickvals.map((place) => say(along(places, knots, place)));
  const axis = { range: [-last / 100, last * 1.01], tickvals, ticktext, title: title(", not to scale") };
  return { x: (at) => (at > end ? last * 2 : along(knots, places, at)), say, axis };
}

function reading(rank, i, time, thinned) {
  const at = rank.seconds[i];
  // A sample at the very start of a phase is what the one before it left.
  const phase = rank.marks.phase.findLast((mark) => mark.at < at);
  const [round, test] = [rank.marks.round, rank.marks.test].map((marks) => marks.findLast((mark) => mark.at <= at));
  const where = [`<b>${rank.name}</b> at ${time.say(at)}`, phase?.label && !thinned.phase && plain(phase.label), round && `after round ${plain(round.label)}`];
  const base = rank.baseline;
  const nearest = (mark) => Math.round(along(rank.seconds, [...rank.seconds.keys()], mark.at)) === i;
  const refused = new Set(rank.marks.oom.filter(nearest).map((mark) => `<b>OOM</b>, ${plain(mark.label)}`));
  return [
    where.filter(Boolean).join(", "),
    test?.label && `${plain(test.label)}${thinned.test ? " or a later test" : ""}`,
    ...refused,
    `Total ${size(rank.total[i])}`,
    `Non-torch ${size(rank.nonTorch[i])}`,
    `Reserved ${size(rank.reserved[i])}`,
    `Allocated ${size(rank.allocated[i])}`,
    base && at <= base.seconds.at(-1) && `Baseline's total, about ${size(heldAt(base, at))}`,
  ].filter(Boolean).join("<br>");
}

// A mark lasts until the next of its kind. One with no label only ends the one before.
function stretches(rank, kind) {
  const marks = rank.marks[kind];
  const until = (i) => marks[i + 1]?.at ?? Math.max(rank.seconds.at(-1), marks[i].at);
  return marks.map((mark, i) => ({ ...mark, until: until(i) })).filter((mark) => mark.label);
}

// Strips above the curves. plotly.js hides a name that does not fit, until a zoom makes room.
function lanes(rank, time, { thinned, left }) {
  const common = { yaxis: "y2", showlegend: false };
  const bars = (name, marks, text, hover, tone) => ({
    ...common, name, type: "bar", orientation: "h", width: 0.9,
    y: marks.map(() => name),
    base: marks.map((mark) => time.x(mark.at)),
    x: marks.map((mark) => time.x(mark.until) - time.x(mark.at)),
    text: marks.map(text), textposition: "inside", insidetextanchor: "middle", textangle: 0,
    textfont: { size: 11, color: colour("--ink") },
    hovertext: marks.map((mark) => `${hover(mark)}<br>from ${time.say(mark.at)} to ${time.say(mark.until)}`),
    hoverinfo: "text",
    marker: { color: marks.map((mark, i) => colour(tone?.(mark) || (i % 2 ? "--lane2" : "--lane1"))), line: { width: 0 } },
  });
  const phase = (mark) => plain(mark.label) + (thinned.phase ? " and others" : "");
  const test = (mark) => plain([...mark.label.split("[")[0].split("::").at(-1).replace(/^test_/, "")].slice(0, 24).join("")) + (thinned.test ? " …" : "");
  const kept = new Map(left);
  const about = ({ label }) => [
    plain(label), kept.has(label) && `left ${size(kept.get(label))} behind`, thinned.test && "and any unmarked tests after it",
  ].filter(Boolean).join("<br>");
  const rounds = rank.marks.round;
  return [
    bars("phases", stretches(rank, "phase"), phase, phase),
    bars("tests", stretches(rank, "test"), test, about, (mark) => kept.has(mark.label) && "--leaks"),
    {
      ...common, name: "rounds", mode: "markers",
      x: rounds.map((mark) => time.x(mark.at)),
      y: rounds.map(() => "rounds"),
      hovertext: rounds.map((mark) => `end of round ${plain(mark.label)}, at ${time.say(mark.at)}`),
      hoverinfo: "text",
      marker: { symbol: "line-ns", size: 8, line: { width: 1, color: colour("--muted") } },
    },
  ].filter((lane) => lane.x.length);
}

// A fatal OOM stands on a stem as tall as the request, as far as the chart reaches.
function ooms(ranks, shown, time, unit, top) {
  const found = (label) => ranks.flatMap((rank) => rank.marks.oom.filter((mark) => mark.label === label).map(({ at }) => (
    { rank, x: time.x(at), held: heldAt(rank, at) }
  )));
  const [caught, fatal] = [found("caught"), found("fatal")];
  const reach = ({ rank, held }) => Math.min(held + (rank.asked ?? 0), top);
  const common = { mode: "markers", cliponaxis: false, hoverinfo: "skip" };
  const named = fatal.find(({ rank }) => rank === shown) ?? fatal[0];
  const words = ({ rank }) => `OOM${ranks.length > 1 ? ` on ${rank.name}` : ""}${rank.asked ? `, asking for ${size(rank.asked)}` : ""}`;
  const [left, right] = time.axis.range;
  return [
    {
      ...common, name: "Caught OOM", x: caught.map(({ x }) => x), y: caught.map(({ held }) => held / unit),
      marker: { symbol: "x-thin", size: 7, line: { width: 1.5, color: colour("--unsure") } },
    },
    {
      ...common, name: "OOM", mode: "markers+text", showlegend: false,
      x: fatal.map(({ x }) => x), y: fatal.map((each) => reach(each) / unit),
      error_y: {
        array: fatal.map(() => 0), arrayminus: fatal.map((each) => (reach(each) - each.held) / unit),
        width: 0, thickness: 2, color: colour("--bad"),
      },
      text: fatal.map((each) => (each === named ? words(each) : "")),
      textposition: named?.x < (left + right) / 2 ? "top right" : "top left",
      textfont: { color: colour("--bad") },
      marker: { symbol: "x", size: 11, color: colour("--bad") },
    },
  ].filter((trace) => trace.x.length);
}

function limit(y, text, side) {
  const color = colour("--muted");
  const label = { text, font: { color, size: 11 }, textposition: "start", xanchor: "left", yanchor: side };
  return { type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y, line: { color, width: 1, dash: "dash" }, label };
}

function overTime(figure, stored) {
  const ranks = stored.ranks.map((rank) => unpack(rank, stored));
  const shown = ranks[figure.querySelector(".rank")?.selectedIndex ?? 0];
  const time = clock(ranks, shown, figure.querySelector(".spread").checked);
  const most = Math.max(...ranks.flatMap((rank) => [...rank.total, ...(rank.baseline?.total ?? [])]));
  const asked = ranks.some((rank) => rank.asked && rank.marks.oom.length);
  const top = Math.max(most, stored.near ? shown.capacity * (asked ? 1.1 : 1) : 2 ** 20);
  const [unit, unitName] = SIZES[top >= 2 ** 31 ? 0 : 1];

  const curve = (name, seconds, sizes, tone, line = {}) => {
    let [x, y] = [seconds.map(time.x), sizes.map((bytes) => bytes / unit)];
    if (x[0] === x.at(-1)) {
      // A single moment has no width, so it is drawn as a narrow column.
      const half = (time.axis.range[1] - time.axis.range[0]) / 100;
      [x, y] = [[...x.map((at) => at - half), x[0] + half], [...y, y.at(-1)]];
    }
    return { name, x, y, mode: "lines", line: { shape: "hv", width: 1, color: colour(tone), ...line }, hoverinfo: "skip" };
  };
  const readings = shown.seconds.map((_, i) => reading(shown, i, time, stored.thinned));
  const part = (name, sizes, tone, fill) => ({ ...curve(name, shown.seconds, sizes, tone), fill, fillcolor: `${colour(tone)}80` });
  const others = ranks.filter((rank) => rank !== shown).map((rank, i) => ({
    ...curve(ranks.length > 2 ? "Other ranks' totals" : `Total of ${rank.name}`, rank.seconds, rank.total, "--activations"),
    legendgroup: "others", legendrank: 1001, showlegend: i === 0,
  }));
  const base = shown.baseline;
  const strips = lanes(shown, time, stored);
  const data = [
    ...others,
    part("Allocated", shown.allocated, "--weights", "tozeroy"),
    part("Reserved", shown.reserved, "--other", "tonexty"),
    {
      ...part("Non-torch", shown.total, "--non-torch", "tonexty"),
      hoverinfo: "text", hovertext: [...readings, readings.at(-1)],
    },
    ...(base ? [curve("Baseline's total", base.seconds, base.total, "--ink", { dash: "dot", width: 1.5 })] : []),
    ...ooms(ranks, shown, time, unit, top),
    ...strips,
  ];

  const shapes = [];
  if (stored.near) shapes.push(limit(shown.capacity / unit, `card ${size(shown.capacity)}`, "bottom"));
  if (stored.near && shown.neighbours > shown.capacity / 100) {
    shapes.push(limit((shown.capacity - shown.neighbours) / unit, `less neighbours' ${size(shown.neighbours)}`, "top"));
  }
  const plot = 250 + LANE * strips.length;
  const split = 250 / plot;
  const layout = {
    height: plot + 90, shapes, barmode: "overlay", hovermode: "x", dragmode: "zoom",
    // With no limit at all, plotly.js takes the last bar of a strip for the nearest.
    hoverdistance: 2000,
    uniformtext: { mode: "hide", minsize: 11 },
    margin: { t: 6 },
    hoverlabel: { align: "left", bgcolor: colour("--card"), bordercolor: colour("--muted"), font: { color: colour("--ink") } },
    xaxis: { ...time.axis, fixedrange: false, showgrid: false, hoverformat: ".3f" },
    yaxis: { title: { text: unitName }, range: [0, (top / unit) * 1.1], domain: [0, split], fixedrange: false },
  };
  if (strips.length) {
    layout.yaxis2 = { type: "category", domain: [split, 1], range: [strips.length - 0.5, -0.5], showgrid: false, tickfont: { size: 11 } };
  }
  return { data, layout };
}
