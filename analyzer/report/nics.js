"use strict";
// The snapshots of ports and NICs.

const differsNote = (differs, text) => differs ? element("span", "note", tag("bad", text)) : null;
const nicTitle = (nic) => `${nic.host} ${nic.name}${nic.device === nic.name ? "" : ` (${nic.device})`}`;
const isFlagged = (nic) => Object.keys(nic.remarks).length > 0 || nic.paused.length > 0
  || Object.values(nic.parameters).some((row) => row.declared_differs || row.measured_differs)
  || Object.values(nic.checks).some((row) => row.outcome === "disagrees");

function parameterTable(nic) {
  const rows = Object.entries(nic.parameters).map(([key, row]) => [
    [code(key), note(row.setting)],
    [setting(key, row.declared, row.unit), differsNote(row.declared_differs, "not as configured")],
    setting(key, row.configured, row.unit),
    [row.measured ? figureCell(row.measured) : note("not measured"),
      differsNote(row.measured_differs, "not as configured")].flat()]);
  return rows.length ? table(["Parameter", "Declared", "Configured", "Measured"], rows) : null;
}

function checkTable(nic) {
  const tones = { agrees: "good", disagrees: "bad" };
  const rows = Object.entries(nic.checks).map(([name, row]) => [
    [code(name), result.trials.length > 1 ? note(`trial ${row.trial}`) : null],
    quantity(row.counted, ""), [quantity(row.wire, ""), note(row.what)],
    [tag(tones[row.outcome] || "warn", row.outcome), note(capitalised(row.detail || ""))]]);
  return rows.length ? table(["Counter", "It rose by", "On the wire", "Outcome"], rows) : null;
}

function pauseTable(nic) {
  const rows = nic.paused.map((row) => [
    `${row.device} ${row.direction === "rx" ? "was paused" : "paused its switch"}`,
    row.priority === undefined ? "all" : String(row.priority), quantity(row.frames, ""),
    `${row.at_most ? "at most " : ""}${quantity(row.ns, "ns")}`]);
  return rows.length ? table(["Pause", "Priority", "Frames", "Time"], rows) : null;
}

function listing(title, column, object) {
  const rows = Object.entries(object || {}).map(([name, value]) => [code(name), String(value)]);
  return rows.length ? element("details", "", element("summary", "", title), table(["Name", column], rows)) : null;
}

function nicCard(nic, open) {
  const versions = Object.entries(nic.versions || {}).map(([name, text]) => `${name.replace("_", " ")} ${text}`);
  const unread = nic.kind === "nic" && nic.settings_unread;
  const node = element("details", "card nic",
    element("summary", "", nicTitle(nic), " ", isFlagged(nic) ? tag("warn", "flagged") : null),
    element("p", "note", versions.join(" \u00b7 ")),
    Object.values(nic.remarks).map((text) => paragraph(`It ${text}.`)),
    unread ? element("p", "note", `Nothing is shown as configured: ${unread}.`) : null,
    parameterTable(nic), checkTable(nic), pauseTable(nic),
    listing(`DCQCN settings, from ${nic.settings_from}`, "Value", nic.settings),
    listing("All counters, over all trials", "It rose by", nic.counters));
  node.open = open;
  return node;
}

function showNics() {
  if (!result.nics) return;
  const flagged = result.nics.filter(isFlagged);
  const rest = result.nics.filter((nic) => !isFlagged(nic));
  const ordered = [...flagged, ...rest.filter((nic) => nic.kind === "nic"), ...rest.filter((nic) => nic.kind !== "nic")];
  section("NICs and ports", ordered.map((nic, index) => nicCard(nic, index < 2 && (nic.kind === "nic" || isFlagged(nic)))));
}

function showComparedNics() {
  const rows = result.comparison?.nics || [];
  const cell = (value, group) => value === null ? note("absent") : group === "counters" ? quantity(value, "") : String(value);
  const cards = [["versions", "Versions"], ["settings", "DCQCN settings"], ["counters", "Counters that rose"]]
    .map(([group, title]) => [title, rows.filter((row) => row.group === group)])
    .filter(([, some]) => some.length)
    .map(([title, some]) => folded(title, table(["Name", "A", "B", ""], some.map((row) => [
      code(row.name), cell(row.a, row.group), cell(row.b, row.group),
      row.group !== "counters" && row.a !== row.b ? tag("warn", "changed") : ""]))));
  if (cards.length) section("NICs and ports", cards);
}
