"use strict";
// The findings, and a diagnosis's story of symptom, cause, proof and remedy.

const SIZES = { senders: (n) => `${n} or more senders`, qps: (n) => `${n} or more QPs`, mtu: (n) => `an MTU of ${n} or more` };
const shownCharts = new Set();

const isDiagnosis = () => result.scenario === "diagnose" && Boolean(result.coverage);
const appeared = () => words.symptoms.filter(({ key }) => result.measured[key]?.value);
const trialOf = ({ key }) => result.trials.find((trial) => trial.measured[key]?.value);
const checkOf = ({ name }) => result.twin?.checks.find((check) => check.symptom === name);
const chartsOf = (trial) => drawable.filter((chart) => chart.trial === trial);
const changesOf = ({ changes }) => keyList(changes.map((change) => `${change.key} = ${change.setting}`));
const isWorkAround = (attempt) => attempt.changes[0].reference === "none";

function headlineOf({ noun, role, device, summary }) {
  const name = device && device !== "switch" ? ` (${device})` : "";
  return element("h3", "", micro(`${capitalised(noun || ROLES[role] || "Path")}${name} ${summary}`));
}

// A check, or a host's pattern, has no chart of its own, and takes its trial's.
function evidenceOf(finding) {
  const own = drawable.filter((chart) => chart.finding === finding.key);
  return own.length || !finding.smallest ? own : chartsOf(finding.trial).slice(0, 2);
}

function symptomChart(symptom) {
  const all = chartsOf(trialOf(symptom)?.index);
  const style = { latency: "bars", pause: "points" }[symptom.name] || "line";
  return all.find((chart) => chart.curves[0].style === style);
}

function appendEvidence(parent, labelled) {
  const fresh = labelled.filter(([, chart]) => chart && !shownCharts.has(chart) && shownCharts.add(chart));
  const pair = element("div", "pair", fresh.map(() => element("div", "")));
  parent.append(pair);
  fresh.forEach(([label, chart], i) =>
    appendChart(pair.children[i], { ...chart, title: label ? `${label}: ${chart.title}` : chart.title }, true));
}

function triggerText({ role, basis, trigger, smallest }) {
  if (basis === "twin") return `It was measured with ${scaleText(smallest)}.`; // nothing was bisected
  if (role === "host") return ""; // the host track looks for no trigger
  const bounds = Object.entries(trigger).map(([name, bound]) => SIZES[name](bound.at_least));
  if (bounds.length) return `Only with ${bounds.join(" and ")}.`;
  return smallest ? `No trigger was found: it shows with ${scaleText(smallest)}.` : "";
}

function symptomLine(symptom) {
  const figure = trialOf(symptom)?.measured[symptom.figure];
  return paragraph(element("b", "", capitalised(symptom.noun)), `: ${result.measured[symptom.key].help}. `,
    figure ? `${capitalised(symptom.words)} was ${symptom.name === "pause" ? percent(figure.value) : quantity(figure.value, figure.unit)}.` : "");
}

// A row for each symptom: the fabric beside its twin, and the twin once it is mended.
function twinTable(checks, cureOf) {
  const cured = checks.some(cureOf);
  const titles = ["", "The fabric", "Its twin", ...(cured ? ["The twin, with the remedy"] : [])];
  return element("div", "proof", table(titles, checks.map((check) => {
    const figure = (value, remark) => [element("span", "figure", quantity(value, check.unit) || "no figure"), remark];
    const state = (shows) => note(shows ? "the symptom" : "no symptom");
    const cure = cureOf(check);
    return [
      [capitalised(words.symptoms.find(({ name }) => name === check.symptom).words), note(`under ${check.load}`)],
      figure(check.measured, state(check.appeared)),
      figure(check.predicted, element("span", "note", check.reproduced ? tag("good", "reproduced") : tag("bad", "not reproduced"),
        `; the allowed error is ${quantity(check.allowed, check.unit, 3)}`)),
      ...(cured ? [cure ? figure(cure.after, element("span", "note", tag("good", "the symptom ends"))) : ""] : [])];
  })));
}

function noTwinText() {
  if (result.twin?.reason) return `${result.twin.checks.length ? "The twin stopped early" : "There is no twin"}: ${result.twin.reason}.`;
  return result.twin?.checks.length ? "" : "There is no twin.";
}

const NOT_REPRODUCED = "The twin does not reproduce the symptom, so something is at work that Anytest does not model.";

function proofOf(finding, symptoms) {
  const tries = (attempt) => !isWorkAround(attempt) && attempt.changes.some(({ key }) => key === finding.key);
  const cureOf = (check) => finding.explains.includes(check.symptom) && check.attempts.find((it) => it.cures && tries(it));
  const checks = (symptoms.length ? symptoms : appeared()).map(checkOf).filter(Boolean);
  const presumed = symptoms.filter((symptom) => !checkOf(symptom) || !cureOf(checkOf(symptom)));
  const shown = checks.find(cureOf);
  if (!symptoms.length && !checks.some((check) => check.attempts.some(tries))) return "";
  return element("div", "", checks.length ? twinTable(checks, cureOf) : null,
    shown ? paragraph("The twin is a model made of the measured values alone. With ", changesOf(cureOf(shown)),
      ` the symptom ends in ${cureOf(shown).relapsed ? "all but one" : "each"} of its runs.`) : null,
    symptoms.length ? null : paragraph("Mending this in the twin leaves the symptom as it is."),
    presumed.length ? paragraph(tag("warn", "Not shown. "),
      checks.some((check) => !check.reproduced) ? NOT_REPRODUCED : noTwinText(),
      ` That this fault causes the ${presumed.map(({ noun }) => noun).join(" and the ")} is presumed.`) : null,
    attemptsOf(presumed, tries) || null);
}

function attemptsOf(symptoms, wanted) {
  const lines = symptoms.flatMap((symptom) => (checkOf(symptom)?.attempts || []).filter(wanted).map((attempt) =>
    paragraph(changesOf(attempt), attempt.cures ? ` ends the ${symptom.noun}` : ` leaves the ${symptom.noun}`,
      attempt.after === null ? "." : `: ${symptom.words} would be ${quantity(attempt.after, checkOf(symptom).unit)}.`)));
  return lines.length && element("div", "", lines);
}

function workAroundsOf(symptoms) {
  const lines = attemptsOf(symptoms, (attempt) => attempt.cures && isWorkAround(attempt));
  return lines && element("div", "", lines, note("Predicted by the twin. None of these removes the cause."));
}

function remedyOf({ remedy, next }) {
  if (!remedy) return next;
  return element("div", "", paragraph(element("b", "", "Bring ", code(remedy.key), ` to ${remedy.value}. `),
    micro(remedy.how)));
}

function appendStory(parent, finding) {
  const symptoms = appeared().filter(({ name }) => finding.explains.includes(name));
  const asked = finding.explains.length ? "The latency that you asked about." : "None: this fault is incidental, and explains no symptom that appeared end to end.";
  parent.append(card("bad story", facts([
    ["Symptom", symptoms.length ? element("div", "", symptoms.map(symptomLine)) : asked],
    [finding.incidental ? "Fault" : "Cause", element("div", "", headlineOf(finding), paragraph(micro(finding.evidence)),
      note([triggerText(finding), finding.devices.length > 1 ? `It was seen on ${finding.devices.join(", ")}.` : "",
        finding.ruled_out.length ? `${counted(finding.ruled_out.length, "other parameter")} ruled out.` : ""].join(" ")))],
    ["Proof", proofOf(finding, symptoms)], ["Remedy", remedyOf(finding)], ["Work-arounds", workAroundsOf(symptoms)],
    ["To test it", element("div", "", code(`anytest run ${finding.scenario} --testbed config/testbed.cfg`),
      note("In the run's folder. It fails while the fault is unchanged, but may pass after a partial repair."))]])));
  appendEvidence(parent, [["Symptom", symptoms.length && symptomChart(symptoms[0])],
    ...evidenceOf(finding).map((chart) => [finding.incidental ? "Fault" : "Cause", chart])]);
}

function appendUnexplained(parent, symptoms) {
  const checks = symptoms.map(checkOf).filter(Boolean);
  parent.append(card("warn story", facts([
    ["Symptom", element("div", "", symptoms.map(symptomLine))],
    ["Cause", result.status === 0 ? "It follows from what the testbed declares." : "No finding explains it."],
    ["Twin", element("div", "", checks.length ? twinTable(checks, () => null) : null,
      paragraph(checks.some((check) => !check.reproduced) ? NOT_REPRODUCED :
        noTwinText() || (checks.length ? "" : "It was tried only for the symptom that you asked about.")))],
    ["Tried in it", attemptsOf(symptoms, (attempt) => !isWorkAround(attempt))],
    ["Work-arounds", workAroundsOf(symptoms)]])));
  appendEvidence(parent, [["Symptom", symptomChart(symptoms[0])]]);
}

function showDiagnosis() {
  const parent = document.querySelector("main").appendChild(element("section", "lead"));
  const open = appeared().filter(({ name }) => !result.findings.some(({ explains }) => explains.includes(name)));
  const checks = result.twin?.checks || [];
  for (const finding of result.findings.filter(({ incidental }) => !incidental)) appendStory(parent, finding);
  if (open.length) appendUnexplained(parent, open);
  for (const finding of result.findings.filter(({ incidental }) => incidental)) appendStory(parent, finding);
  if (!result.findings.length && !open.length)
    parent.append(card("story", facts([
      ["Symptom", words.symptoms.some(({ key }) => result.measured[key]) ? "None appeared end to end." : "None could be tried end to end."],
      ["Cause", result.status ? "No fault was found, but the result is not clean, for the reason above." : "No fault was found."],
      ["Twin", noTwinText()]])));
  folding = true;
  if (checks.length)
    section("The twin beside the fabric", card("", twinTable(checks, () => null), paragraph(noTwinText()),
      attemptsOf(appeared(), () => true) || null)).open = !result.twin.reproduced && !appeared().length;
}

function showFindings() {
  if (isDiagnosis()) return showDiagnosis();
  const parent = result.findings.length && section("Findings");
  for (const finding of result.findings.slice(0, result.comparison ? 1 : undefined)) {
    parent.append(card("bad", headlineOf(finding), facts([["When", triggerText(finding)],
      ["Evidence", micro(finding.evidence)], ["Next step", finding.next], ["Key", code(finding.key)]])));
    appendEvidence(parent, evidenceOf(finding).map((chart) => ["", chart]));
  }
}

function showPrediction() {
  if (!result.prediction_of) return;
  document.querySelector("main").append(element("section", "lead", card("warn",
    element("b", "", "This is a prediction. "),
    `Every figure here comes from the twin of ${result.prediction_of}, a model made of that run's measured values. `,
    "Nothing was sent on the fabric.")));
}
