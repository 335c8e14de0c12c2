"use strict";
// Lays out the result, section by section.

const { result, charts, words, version } = JSON.parse(document.getElementById("data").textContent);
const ROLES = { np: "Receiver NIC", rp: "Sender NIC", cp: "Switch", host: "Host" };

// Once a diagnosis has told its story, it folds each further section away.
let folding = false;

function section(title, ...children) {
  const heading = element("h2", "", title);
  const node = folding ? element("details", "part", element("summary", "", heading), ...children)
    : element("section", "", heading, ...children);
  document.querySelector("main").append(node);
  return node;
}

function showBanner() {
  const [tone, word] = result.status === 1 ? ["bad", "Finding"]
    : result.status !== 0 ? ["warn", "No verdict"]
      : result.departures.length ? ["warn", "To be confirmed"] : ["good", "No finding"];
  const context = result.source === "capture" ? ["packet capture"]
    : result.source === "application" ? [`trace of ${result.scenario}`, result.about.started]
    : [result.scenario, `testbed ${result.testbed}`, result.about.started];
  document.getElementById("banner").className = tone;
  document.querySelector("h1").textContent = micro(result.verdict);
  document.getElementById("status").append(result.prediction_of ? `Prediction \u00b7 ${word}` : word);
  document.getElementById("question").append(result.question ? `Asked: ${result.question}` : "");
  document.getElementById("context")
    .append(...context.filter(Boolean).map((text) => element("span", "", text)));
}

function declaredCell(key, entry) {
  const departure = result.departures.find((candidate) => candidate.key === key);
  const remark = departure && element("span", "note",
    tag(departure.confirmed ? "bad" : "warn", "differs"), departure.confirmed ? "" : ", unconfirmed");
  return [setting(key, entry.declared, entry.unit), remark];
}

function showFigures() {
  const measured = Object.entries(result.measured).map(([key, entry]) => [
    keyCell(key, entry), element("span", "figure", quantity(entry.value, entry.unit)),
    range(entry), declaredCell(key, entry)]);
  const open = Object.entries(result.undetermined).map(([key, entry]) => [
    keyCell(key, entry), capitalised(entry.reason), range(entry), declaredCell(key, entry)]);
  if (!measured.length && !open.length) return;
  section("Figures",
    measured.length ? card("rows", table(["Figure", result.prediction_of ? "Predicted" : "Measured", "95% interval", "Declared"], measured)) : null,
    open.length ? card("rows", table(["Not determined", "Why", "Bound", "Declared"], open)) : null);
}

const OUTCOME_TONES = { met: "good", passed: "good", missed: "bad", failed: "bad", open: "warn", skipped: "warn" };
const outcomeTag = (outcome) => tag(OUTCOME_TONES[outcome] || "", outcome);

function expectationTable(rows, showTrial) {
  return table(["Key", "Outcome", "Expected", "Observed", "Tolerance"], rows.map((row) => [
    [code(row.key), showTrial ? note(`trial ${row.trial}`) : null],
    outcomeTag(row.outcome), micro(row.expected),
    [micro(row.observed), note(capitalised(row.reason || ""))], micro(row.tolerance)]));
}

function showExpectations() {
  if (result.expectations.length && !result.tests)
    section("Expectations", card("rows", expectationTable(result.expectations, result.trials.length > 1)));
}

const scaleText = ({ qps, senders, mtu }) => `${counted(qps, "QP")}, ${counted(senders, "sender")}, MTU ${mtu}`;
const keyList = (keys) => keys?.length ? keys.flatMap((key, i) => [i ? ", " : "", code(key)]) : "";
const drawable = charts.filter((chart) => chart.curves.some((curve) => curve.points.length));

// Keys that share a reason share a line.
function explainedKeys(row, keys = []) {
  const reasonOf = (key) => row.reasons?.[key] || "";
  return keys.length && element("div", "", [...new Set(keys.map(reasonOf))].map((reason) =>
    element("div", "", keyList(keys.filter((key) => reasonOf(key) === reason)), note(micro(capitalised(reason))))));
}

function showCoverage() {
  if (!result.coverage) return;
  section("What was covered", result.coverage.concat(result.host_coverage || []).map((row) => card(row.untested || row.not_determined.length ? "warn" : "",
    element("h3", "", ROLES[row.role] || "Path"),
    facts([["Untested", capitalised(row.untested || "")],
      ["Tested", row.devices && `${counted(row.devices, "device")}, at up to ${scaleText(row)}`],
      ["At fault", keyList(row.at_fault)], ["In order", keyList(row.in_order)],
      ["Nothing declared", keyList(row.not_judged)], ["Does not apply", explainedKeys(row, row.does_not_apply)],
      ["Open", explainedKeys(row, row.not_determined)]])))).open = result.status === 3;
}

function showDepartures() {
  const departures = result.departures.filter((entry) => !entry.confirmed).map((entry) => card("warn",
    element("h3", "", `${entry.key} ${entry.note}`),
    facts([["Measured", range(entry) || quantity(entry.value, "")], ["Expected", setting(entry.key, entry.reference, entry.unit)],
      ["Next step", "Run the scenario again. If the figure repeats, read the setting back from the device."]])));
  if (departures.length) section("To be confirmed", departures).open = true;
}

function recordingCard() {
  if (!result.recording) return null;
  return card("rows", table(["Does recording disturb it?", "A record for each packet", "Bins only", ""],
    result.recording.compared.map((row) => [capitalised(row.what), quantity(row.with_records, ""),
      quantity(row.without, ""), row.differs ? tag("bad", "differs") : tag("good", "agrees")])));
}

function stagesCard() {
  if (!result.stages) return null;
  return folded("The tester's stages, on the wall clock",
    table(["Host", "Stage", "Share of a core", "Longest stall", "Peak memory"],
      result.stages.map((stage) => [stage.host, code(stage.name),
        percent(stage.cpu_share), quantity(stage.longest_stall_ns, "ns"),
        quantity(stage.peak_rss_bytes, "bytes")])));
}

function showTrust() {
  const rows = result.invariants.map((row) => [code(row.name),
    row.held ? tag("good", "\u2713 held") : tag("bad", "\u2717 broken"), capitalised(row.detail)]);
  const warnings = result.warnings.map((text) => card("warn", text));
  if (!rows.length && !warnings.length) return;
  section("Can this be trusted?",
    result.simulated ? paragraph("The device was Anytest's model, so nothing here describes real hardware.") : null,
    result.valid ? null : paragraph("A broken check withholds the figures that rest on it. The figures that are shown do not."),
    warnings, rows.length ? card("rows", table(["Check", "Outcome", "Detail"], rows)) : null,
    recordingCard(), stagesCard()).open = !result.valid || warnings.length > 0;
}

function showCharts() {
  const rest = drawable.filter((chart) => !shownCharts.has(chart) && !chart.leads);
  if (!rest.length) return;
  const parent = section("Charts",
    element("p", "note", "Drag to zoom, shift-drag to pan, double-click to zoom out."));
  for (const chart of rest) appendChart(parent, chart, result.trials.length > 1);
}

function showPackets() {
  const { packets, memory } = result, share = result.observed.icrc_payload_share;
  const tiles = [["RoCE frames", packets.roce], ["packets acknowledged", result.acknowledged],
    ["marked CE", packets.ce], ["CNPs", packets.cnp], ["resent", packets.retransmitted],
    ["NAKs", packets.nak], ["RNR NAKs", packets.rnr_nak], ["bad ICRC", packets.icrc_bad],
    ["of payloads read for their ICRC",
      share === undefined ? share : `${Math.floor(1000 * share) / 10}%`],
    ["bytes verified in NIC memory", memory?.good_bytes],
    ["wrong bytes in NIC memory", memory?.bad_bytes]]
    .filter(([, count]) => count !== undefined)
    .map(([name, count]) => card("", element("span", "figure", quantity(count, "")), note(name)));
  const tables = result.tables.filter(({ rows }) => rows.length).map(({ title, columns, rows }) =>
    folded(title, table(columns.map(([name]) => name),
      rows.map((cells) => cells.map((cell, index) => quantity(cell, columns[index][1]))))));
  if (tiles.length) section("Packets", element("div", "tiles", tiles), tables);
  else if (tables.length) section("Tables", tables);
}

function showMembers() {
  if (!result.bond_members) return;
  const bytes = (count) => (count === undefined ? "not counted" : quantity(count, "bytes"));
  section("Bond members", card("rows", table(["Port", "Member", "Link", "Lanes pinned", "Sent by all", "Received by all"],
    result.bond_members.map((row) => [[row.port, note(result.trials.length > 1 ? `${row.host}, trial ${row.trial}` : row.host)],
      [row.device, note(row.pci)], row.up ? quantity(row.speed_bps, "bit/s") : "down", (row.lanes || []).join(", ") || "none",
      bytes(row.tx_bytes), bytes(row.rx_bytes)]))));
}

function showPorts() {
  if (!result.ports) return;
  const { changes, periods } = result.ports;
  const when = (trial, time) => [quantity(time, "ns"), result.trials.length > 1 ? note(`trial ${trial}`) : null];
  const carried = periods.length && result.trials.length === 1 && card("rows", table(
    ["Frames sent / received from", ...periods[0].ports.map((port) => [port.name, note(port.host)])],
    periods.map((period) => [when(period.trial, period.from_ns),
      ...period.ports.map((port) => `${quantity(port.sent, "")} / ${quantity(port.received, "")}`)])));
  const changed = changes.length && card("rows", table(["When", "Host", "Change"],
    changes.map((change) => [when(change.trial, change.time_ns), change.host, capitalised(change.text)])));
  if (changed || carried) section("Ports", changed || null, carried || null);
}

function plainFacts(object) {
  return Object.entries(object).filter(([, value]) => typeof value !== "object").map(([name, value]) =>
    name.endsWith("_ns") ? [capitalised(name.slice(0, -3)), quantity(value, "ns")]
      : [capitalised(name.replaceAll("_", " ")), quantity(value, "")]);
}

function hostFacts(host) {
  const ports = (host.ports || []).map((port) =>
    `port ${port.name}: ${port.pacer} pacer, timestamps to ${quantity(port.resolution_ns, "ns")}`);
  return [`Host ${host.name}`, [host.mode, ...ports].filter(Boolean).join("; ")];
}

function showSetup() {
  const { about = {}, setup, trials } = result;
  const counters = trials.flatMap((trial) => Object.entries(trial.counters || {}).map(
    ([name, count]) => [String(trial.index), code(name), quantity(count, "")]));
  section("Setup",
    card("", facts([...plainFacts(about), ...(about.hosts || []).map(hostFacts),
      ["Analyzed by", `Anytest ${version}`]])),
    trials.length > 1 ? folded(`The ${trials.length} trials`, table(["Trial", "Purpose", "Set-up"],
      trials.map((trial) => [String(trial.index), trial.label, trial.scale ? scaleText(trial.scale) : ""]))) : null,
    setup?.scenario && folded("Scenario", element("pre", "", setup.scenario)),
    setup && folded("Testbed", element("pre", "", setup.testbed)),
    counters.length ? folded("Tester's counters", table(["Trial", "Counter", "Count"], counters)) : null);
}

showBanner();
showPrediction();
showFindings();
folding = isDiagnosis();
showDepartures();
showCapture();
showFleet();
showTests();
showSweep();
if (result.sweep) showCharts();
showComparison();
if (!result.sweep && !result.comparison) showFigures();
showCoverage();
showNics();
showComparedNics();
showExpectations();
showPorts();
showMembers();
showTrust();
if (!result.sweep) showCharts();
if (!result.comparison) {
  showPackets();
  showSetup();
}
document.body.dataset.drawn = "yes";
