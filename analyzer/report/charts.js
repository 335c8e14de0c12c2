"use strict";
// Draws the analyzer's charts with dygraphs. It writes labels as markup, so it is given only
// numbers and text that has been escaped.

const COLOURS = ["#2563b8", "#1a9370", "#8a4fbf", "#c2417a", "#5b6675", "#0e94b3", "#7d8a12", "#8c5a3c"];
const FIT_COLOUR = "#d9720f";
const STYLES = {
  line: { strokeWidth: 1.75 },
  points: { strokeWidth: 0, drawPoints: true, pointSize: 1.75 },
  marked: { strokeWidth: 1.75, drawPoints: true, pointSize: 3 },
  fit: { strokeWidth: 2, strokePattern: [7, 5] },
  bars: { stepPlot: true, fillGraph: true, fillAlpha: 0.4, strokeWidth: 1 },
};

// These are drawn above the curves, and are the darker the more there was.
const STRIPS = {
  pauses: { colour: "#6b5fb5", text: (share) => `${Math.round(100 * share)}%` },
  losses: { colour: "#d02b20", text: (count) => quantity(count, "") },
  marks: { colour: "#e09a12", text: (count) => quantity(count, "") },
};
const STRIP_PIXELS = 11;

function escaped(text) {
  return element("span", "", text).innerHTML;
}

function colourOf(curve, index) {
  return curve.style === "fit" ? FIT_COLOUR : COLOURS[index % COLOURS.length];
}

// One row for each x, with null where a curve has no point.
function chartRows(curves) {
  const rows = new Map();
  curves.forEach((curve, index) => {
    for (const [x, y] of curve.points) {
      if (!rows.has(x)) rows.set(x, [x, ...curves.map(() => null)]);
      rows.get(x)[index + 1] = y;
    }
  });
  return [...rows.values()].sort((a, b) => a[0] - b[0]);
}

function legendOf(chart, hover) {
  const hovering = hover.x !== undefined && hover.x !== null;
  const entries = chart.curves.map((curve, index) => {
    const key = element("span", "", curve.style === "points" ? "\u25cf" : "\u25ac");
    key.style.color = colourOf(curve, index);
    const value = hovering ? quantity(hover.series[index].y, chart.y.unit) : "";
    return element("span", "", key, curve.name, value ? `: ${value}` : "");
  });
  const strips = chart.strips.map(({ name, style, points }) => {
    const key = element("span", "", "\u25ae");
    key.style.color = STRIPS[style].colour;
    const point = hovering && points.filter(([x]) => x <= hover.x).pop();
    return element("span", "", key, name, point ? `: ${STRIPS[style].text(point[1])}` : "");
  });
  return element("div", "", hovering ? quantity(hover.x, chart.x.unit, 7) : "", entries, strips).innerHTML;
}

function drawStrips(strips, canvas, area, graph) {
  canvas.save();
  strips.forEach(({ style, points }, row) => {
    const most = style === "pauses" ? 1 : Math.max(...points.map(([, value]) => value));
    canvas.fillStyle = STRIPS[style].colour;
    points.slice(0, -1).forEach(([x, value], index) => {
      if (!value) return;
      const left = Math.round(graph.toDomXCoord(x));
      const width = Math.max(Math.round(graph.toDomXCoord(points[index + 1][0])) - left, style === "losses" ? 2 : 1);
      canvas.globalAlpha = 0.35 + 0.65 * value / most;
      canvas.fillRect(left, area.y + row * STRIP_PIXELS, width, STRIP_PIXELS - 2);
      if (style !== "pauses") return;
      canvas.globalAlpha = 0.22 * value;
      canvas.fillRect(left, area.y + strips.length * STRIP_PIXELS, width, area.h);
    });
  });
  canvas.restore();
}

// Leaves room for the strips above the highest point.
function stripOptions(strips, rows, plot) {
  if (!strips.length) return {};
  const most = rows.reduce((top, row) => Math.max(top, ...row.slice(1)), 0);
  const curvePixels = plot.clientHeight - 40;
  return {
    valueRange: [0, most * curvePixels / (curvePixels - (strips.length + 1) * STRIP_PIXELS)],
    underlayCallback: (...drawing) => drawStrips(strips, ...drawing),
  };
}

function axisOptions(axis, rows, columns) {
  const values = rows.flatMap(columns).filter((value) => value !== null);
  const least = values.reduce((a, b) => Math.min(a, b), Infinity);
  const most = values.reduce((a, b) => Math.max(a, b), -Infinity);
  // Over less than a decade, a logarithmic axis has only odd ticks to offer.
  const logscale = axis.log && least > 0 && most > 10 * least;
  return {
    logscale,
    axisLabelWidth: 72,
    axisLabelFormatter: (value) => escaped(quantity(value, axis.unit, logscale ? 3 : 7)),
  };
}

function drawChart(whole, plot, legend) {
  const chart = { ...whole, curves: whole.curves.filter((curve) => !STRIPS[curve.style]),
    strips: whole.curves.filter((curve) => STRIPS[curve.style]) };
  const rows = chartRows(chart.curves);
  const labels = chart.curves.map((curve, index) => `curve ${index}`);
  const series = Object.fromEntries(chart.curves.map((curve, index) =>
    [labels[index], { ...STYLES[curve.style], color: colourOf(curve, index) }]));
  const y = axisOptions(chart.y, rows, (row) => row.slice(1));
  return new Dygraph(plot, rows, {
    labels: ["x", ...labels],
    series,
    axes: { x: { ...axisOptions(chart.x, rows, (row) => row[0]), pixelsPerLabel: 90 }, y },
    logscale: y.logscale,
    includeZero: !y.logscale && !chart.curves.some((curve) => curve.style === "points"),
    xlabel: escaped(chart.x.label),
    xRangePad: 8,
    connectSeparatedPoints: true,
    legend: "always",
    labelsDiv: legend,
    legendFormatter: (hover) => legendOf(chart, hover),
    gridLineColor: "#e1e5eb",
    gridLineWidth: 1,
    axisLineColor: "#b5bcc7",
    ...stripOptions(chart.strips, rows, plot),
  });
}

// dygraphs needs the size of its element, so a card is drawn once it is in the page.
function appendChart(parent, chart, showTrial) {
  const plot = element("div", "plot");
  const legend = element("div", "legend");
  const trial = showTrial && chart.trial !== undefined ? `, trial ${chart.trial}` : "";
  parent.append(element("div", "card", element("h3", "", chart.title, trial),
    element("span", "note", chart.caption), legend, plot));
  plot.graph = drawChart(chart, plot, legend);
}
