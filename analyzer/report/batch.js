"use strict";
// The sections of a suite, a sweep and a comparison.

function figureCell(entry) {
  if (entry?.value !== undefined)
    return [element("span", "figure", quantity(entry.value, entry.unit)), note(range(entry))];
  return (entry && range(entry)) || note(entry?.reason ? "undetermined" : "not measured");
}

function showTests() {
  if (!result.tests) return;
  const rows = result.tests.map((test) => [
    [element("b", "", test.title), note(test.question)],
    [outcomeTag(test.outcome), test.trials.length > 1 ? note(`${test.trials.length} trials`) : null,
      test.baseline_outcome === "failed" ? note("failed in the baseline") : null],
    micro(test.detail)]);
  const expectations = result.tests.filter((test) => test.expectations).flatMap((test) =>
    [paragraph(element("b", "", test.title)), expectationTable(test.expectations, false)]);
  section("Tests", card("rows halves", table(["Test", "Outcome", "Detail"], rows)),
    expectations.length ? folded("Every expectation", element("div", "even", expectations)) : null);
}

function showSweep() {
  if (!result.sweep) return;
  const { axes, figures, points } = result.sweep;
  const remarked = points.some((point) => point.remark);
  const titles = ["Point", ...axes.map(({ key }) => key), ...(remarked ? ["Remark"] : []),
    ...figures.map(({ key }) => key)];
  const rows = points.map((point) => [String(point.point), ...point.settings.map(({ text }) => text),
    ...(remarked ? [tag(point.remark.startsWith("missed") ? "bad" : "warn", point.remark)] : []),
    ...figures.map(({ key }) => figureCell(point.figures[key]))]);
  section("Points", element("p", "note", "Each figure with its 95% interval. sweep.csv holds the same."),
    card("rows wide", table(titles, rows)));
}

function comparisonTable(figures) {
  const tones = { same: "good", differs: "bad" };
  return table(["Figure", "A", "B", ""], figures.map((row) => [
    [...keyCell(row.key, row), note(row.place)], figureCell(row.a), figureCell(row.b),
    tag(tones[row.outcome] || "", row.outcome)]));
}

function showComparison() {
  if (!result.comparison) return;
  const { a, b, floor, changes, figures } = result.comparison;
  const described = (run) => [code(run.path),
    note([run.command, run.name === run.command ? "" : run.name, run.testbed, run.started, run.status]
      .filter(Boolean).join(" \u00b7 "))];
  const setting = (value) => value === null ? note("absent") : String(value);
  const changed = table(["Version or setting", "A", "B"],
    changes.map((change) => [code(change.name), setting(change.a), setting(change.b)]));
  section("What changed", card("", facts([["A", described(a)], ["B", described(b)]])),
    !changes.length ? paragraph("No recorded version or setting changed.")
      : changes.length > 20 ? folded(`${changes.length} versions and settings`, changed) : card("rows", changed));
  const differing = figures.filter((row) => row.outcome === "differs");
  const rest = figures.filter((row) => row.outcome !== "differs");
  section("Side by side",
    element("p", "note", `A figure differs when its two 95% intervals lie more than ${quantity(100 * floor, "")}% apart.`),
    [differing, rest].filter((rows) => rows.length).map((rows) => card("rows halves", comparisonTable(rows))));
}
