"use strict";
// Draws the analyzer's charts with dygraphs. It writes labels as markup, so it is given only
// numbers and text that has been escaped.

const COLOURS = ["#2563b8", "#c2417a", "#1a9370", "#8a4fbf", "#b59a00", "#22b3d6", "#8c5a3c", "#1c2430",
  "#f08fb6", "#7ac943", "#9db4f0", "#f4694d", "#0b5c5c", "#d8b4f8", "#7a1f3d", "#9aa3af"];
const FIT_COLOUR = "#d9720f";
const guideColour = (guide) => guide.healthy ? "#187a47" : "#b9312a";
const STYLES = {
  line: { strokeWidth: 1.75 },
  points: { strokeWidth: 0, drawPoints: true, pointSize: 1.75 },
  marked: { strokeWidth: 1.75, drawPoints: true, pointSize: 3 },
  span: { strokeWidth: 22 },
  fit: { strokeWidth: 2, strokePattern: [7, 5] },
  bars: { stepPlot: true, fillGraph: true, fillAlpha: 0.4, strokeWidth: 1 },
};

// These are drawn above the curves, and are the darker the more there was.
const STRIPS = {
  pauses: { colour: "#6b5fb5", text: percent },
  losses: { colour: "#d02b20", text: (count) => quantity(count, "") },
  marks: { colour: "#e09a12", text: (count) => quantity(count, "") },
};
const STRIP_PIXELS = 11;

function escaped(text) {
  return element("span", "", text).innerHTML;
}

// No two curves of measured data share a colour.
function coloured(curves) {
  let next = 0;
  const take = (index) => COLOURS[index] || `hsl(${index * 137.5}, 60%, ${30 + index % 4 * 10}%)`;
  return curves.map((curve) => ({ ...curve, colour: curve.style === "fit" ? FIT_COLOUR : take(next++) }));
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
    key.style.color = curve.colour;
    const value = hovering ? quantity(hover.series[index].y, chart.y.unit) : "";
    return element("span", "", key, curve.name, value ? `: ${value}` : curve.points.length ? "" : ": none");
  });
  const guides = chart.guides.map((guide) => {
    const key = element("span", "", guide.axis === "x" ? "\u2507" : "\u2505");
    key.style.color = guideColour(guide);
    return element("span", "", key, micro(guide.name));
  });
  const strips = chart.strips.map(({ name, style, points }) => {
    const key = element("span", "", "\u25ae");
    key.style.color = STRIPS[style].colour;
    const point = hovering && points.filter(([x]) => x <= hover.x).pop();
    return element("span", "", key, name, point ? `: ${STRIPS[style].text(point[1])}` : "");
  });
  return element("div", "", hovering ? quantity(hover.x, chart.x.unit, 7) : "", entries, guides, strips).innerHTML;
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

// A finding's measured and healthy values, as lines across its chart.
function drawGuides(guides, canvas, area, graph) {
  const [left, right] = graph.xAxisRange();
  canvas.save();
  canvas.beginPath();
  canvas.rect(area.x, area.y, area.w, area.h);
  canvas.clip();
  canvas.lineWidth = 2;
  canvas.setLineDash([3, 3]);
  for (const { axis, at, slope, ...guide } of guides) {
    const ends = axis === "x" ? [area.y, area.y + area.h].map((y) => [area.x + area.w * graph.toPercentXCoord(at), y])
      : [[area.x, left], [area.x + area.w, right]].map(([pixel, x]) => [pixel, graph.toDomYCoord(at + slope * x)]);
    canvas.strokeStyle = guideColour(guide);
    canvas.beginPath();
    for (const end of ends) canvas.lineTo(...end);
    canvas.stroke();
  }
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

// dygraphs pads a logarithmic axis as if it were linear, so the ranges are set here.
function scaleOf(axis, values, fromZero) {
  const least = values.reduce((a, b) => Math.min(a, b), fromZero && !axis.log ? 0 : Infinity);
  const most = values.reduce((a, b) => Math.max(a, b), -Infinity);
  // Over less than a decade, a logarithmic axis has only odd ticks to offer.
  const logscale = axis.log && least > 0 && most > 10 * least;
  const margin = logscale ? (most / least) ** 0.03 : (most - least) * 0.03 || Math.abs(most) * 0.1 || 1;
  const counts = !axis.unit && most - least >= 1 && values.every(Number.isInteger);
  return {
    range: logscale ? [least / margin, most * margin] : [(fromZero ? Math.min(least, 0) : least) - margin, most + margin],
    options: {
      logscale,
      axisLabelWidth: 72,
      axisLabelFormatter: (value) =>
        counts && !Number.isInteger(value) ? "" : escaped(quantity(value, axis.unit, logscale ? 3 : 7)),
    },
  };
}

function drawChart(whole, plot, legend) {
  const guides = whole.guides || [];
  // A level guide stands in for the measure's own line at that value.
  const isDrawn = (curve) => !STRIPS[curve.style] && !(curve.name === whole.finding && guides.some((it) => it.axis === "y"));
  const chart = { ...whole, guides, curves: coloured(whole.curves.filter(isDrawn)),
    strips: whole.curves.filter((curve) => STRIPS[curve.style]) };
  const rows = chartRows(chart.curves);
  const labels = chart.curves.map((curve, index) => `curve ${index}`);
  const series = Object.fromEntries(chart.curves.map((curve, index) => [labels[index], { ...STYLES[curve.style],
    color: curve.colour, ...(curve.points.length < 40 && curve.style === "points" && { pointSize: 3.5 }) }]));
  const along = (axis) => guides.filter((guide) => guide.axis === axis).map(({ at }) => at);
  const spans = chart.curves.some((curve) => curve.style === "span");
  const x = scaleOf(chart.x, rows.map((row) => row[0]).concat(along("x")), false);
  const y = scaleOf(chart.y, rows.flatMap((row) => row.slice(1)).filter((value) => value !== null).concat(along("y")),
    guides.length > 0 || !chart.curves.some((curve) => curve.style === "points"));
  // Rows with no value keep the whole range in view, also after a zoom.
  const ends = x.range.map((end) => [end, ...labels.map(() => null)]);
  return new Dygraph(plot, [ends[0], ...rows, ends[1]], {
    labels: ["x", ...labels],
    series,
    axes: { x: { ...x.options, pixelsPerLabel: 70 }, y: { ...y.options, drawAxis: !spans, drawGrid: !spans } },
    logscale: y.options.logscale,
    valueRange: spans ? [0, chart.curves.length + 1] : y.range,
    underlayCallback: (...drawing) => drawGuides(guides, ...drawing),
    xlabel: escaped(chart.x.label),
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

// dygraphs needs the size of its element, so a card is drawn once it is in the page and unfolded.
function appendChart(parent, chart, showTrial) {
  const plot = element("div", "plot");
  const legend = element("div", "legend");
  const trial = showTrial && chart.trial !== undefined ? `, trial ${chart.trial}` : "";
  parent.append(element("div", "card", element("h3", "", chart.title, trial),
    element("span", "note", chart.caption), legend, plot));
  const draw = () => { plot.graph ||= drawChart(chart, plot, legend); };
  const fold = plot.closest("details:not([open])");
  if (fold) fold.addEventListener("toggle", draw); else draw();
}
