"use strict";
// Draws the analyzer's charts with dygraphs. It writes labels as markup, so it is given only
// numbers and text that has been escaped.

const COLOURS = ["#2563b8", "#1a9370", "#8a4fbf", "#c2417a", "#5b6675"];
const FIT_COLOUR = "#d9720f";
const STYLES = {
  line: { strokeWidth: 1.75 },
  points: { strokeWidth: 0, drawPoints: true, pointSize: 1.75 },
  marked: { strokeWidth: 1.75, drawPoints: true, pointSize: 3 },
  fit: { strokeWidth: 2, strokePattern: [7, 5] },
  bars: { stepPlot: true, fillGraph: true, fillAlpha: 0.4, strokeWidth: 1 },
};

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
  return element("div", "", hovering ? quantity(hover.x, chart.x.unit, 7) : "", entries).innerHTML;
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

function drawChart(chart, plot, legend) {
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
