"use strict";
// The sections of a capture's report.

const PACKET_TYPES = {
  request: "requests", read_response: "READ data", ack: "ACKs", cnp: "CNPs",
  requester_cnp: "requester's CNPs",
};
const CONNECTIONS_SHOWN = 10;
const HARM_SHOWN = 0.005;
const HARM_BAD = 0.1;

function harmCell({ harm, harm_text: text }) {
  if (!(harm >= HARM_SHOWN)) return null;
  return [tag(harm >= HARM_BAD ? "bad" : "warn", percent(harm)), note(text)];
}

function connectionCells(row) {
  const count = (name) => (row[name] === null ? "?" : quantity(row[name], ""));
  const also = (name, text) => (row[name] ? note(`${count(name)} ${text}`) : null);
  const rate = (name, text) => (row[name] ? note(`${quantity(row[name], "bit/s", 3)} ${text}`) : null);
  const end = (address, qpn) => [address, note(`QP ${qpn || "unknown"}`)];
  const trip = row.round_trip_ns;
  return [
    harmCell(row), end(row.requester, row.requester_qpn), end(row.responder, row.responder_qpn),
    [quantity(row.goodput, "bit/s", 3) || "?", rate("rate", "sent"), rate("message_rate", "in messages")],
    trip ? [quantity(trip.mean, "ns", 3), note(`up to ${quantity(trip.most, "ns", 3)}`)] : "?",
    [count("lost"), also("naks", "NAKs"), also("missed_by_capture", "not captured")],
    [count("resends"), also("timeouts", "timeouts"), also("duplicates", "duplicated"), also("reordered", "reordered")],
    [count("rnr_naks"), row.rnr_naks ? note(quantity(row.rnr_wait_ns, "ns", 3)) : null],
    [count("ce"), also("cnps", "CNPs")], count("messages"),
    Object.entries(row.dscp).map(([type, values]) => note(`${PACKET_TYPES[type]} ${values.join(", ")}`)),
    [also("icrc_good", "good"), also("icrc_bad", "bad"), also("icrc_not_captured", "cut off")],
  ];
}

function showConnections() {
  const { connections = [], connection_totals: totals } = result;
  if (!connections.length) return;
  const listed = (rows) => table(["Harm", "Requester", "Responder", "Goodput", "Round trip", "Lost",
    "Resent", "RNR", "CE", "Messages", "DSCP", "ICRC"], rows.map(connectionCells));
  const rest = connections.slice(CONNECTIONS_SHOWN);
  section("Connections",
    element("p", "note", `${connections.length} of ${quantity(totals.connections, "")}, the worst first. `
      + "Harm is the share of its goodput or time that a connection lost. A round trip runs from the "
      + "capture point to the responder and back. A\u00a0? stands where the capture cannot tell."),
    card("rows", listed(connections.slice(0, CONNECTIONS_SHOWN))),
    rest.length ? folded(`${rest.length} more`, listed(rest)) : null).className = "connections";
}

function showPauses() {
  const rows = [...result.pauses || []].sort((a, b) => b.share - a.share).map((row) => [
    [row.sender, row.host ? note(`the NIC of ${row.host}`) : null], row.global ? "all" : String(row.priority),
    quantity(row.pauses, ""), quantity(row.resumes, ""),
    quantity(row.paused_ns.value, "ns") || range({ ...row.paused_ns, unit: "ns" }),
    percent(row.share), quantity(row.connections, "")]);
  if (rows.length) {
    section("Pauses", card("rows", table(["Sent by", "Priority", "Pauses", "Resumes", "Time paused",
      "Share", "Connections held"], rows)));
  }
}

function wayCells(way) {
  const also = (name, text) => (way[name] ? note(`${quantity(way[name], "")} ${text}`) : null);
  const lost = (name) => (way[name] === null ? "?" : way[name] ? tag("bad", `${quantity(way[name], "")} lost`) : "none lost");
  const time = (delay, text) => delay && note(`${quantity(delay.mean, "ns", 3)} ${text}, up to ${quantity(delay.most, "ns", 3)}`);
  return [
    [way.from, note(`to ${way.to}`)],
    [lost("lost_before"), also("marked_before", "marked")],
    [lost("lost_between"), time(way.delay_between_ns, "delay"), also("marked_between", "marked"), also("reordered_between", "reordered")],
    [lost("lost_after"), time(way.round_trip_after_ns, "round trip")],
    [quantity(way.passed_both, ""), also("missed_by_first", "missed by the first"),
      also("missed_by_second", "missed by the second"), also("outside_shared_time", "while only one ran")],
  ];
}

function showTaps() {
  if (!result.taps) return;
  const cards = result.taps.map((pair) => card("", paragraph(micro(pair.summary)),
    table(["Packets from", "Before the first tap", "Between the taps", "After the second", "Seen at both"],
      pair.ways.map(wayCells))));
  section("Two taps", cards.slice(0, 3), cards.length > 3 ? folded(`${cards.length - 3} more`, cards.slice(3)) : null);
}

// What went wrong comes before the figures, and the worst of it first.
function showCapture() {
  const worst = result.source === "capture" && result.connections?.[0];
  if (worst?.harm >= HARM_SHOWN) {
    const others = result.connections.filter((row) => row.harm >= HARM_SHOWN).length - 1;
    document.getElementById("question").append(`Worst harm: the connection from ${worst.requester} to `
      + `${worst.responder}, QP ${worst.responder_qpn}, lost ${percent(worst.harm)} of its goodput or `
      + `time (${worst.harm_text}).${others ? ` ${counted(others, "other")} suffered too.` : ""}`);
  }
  const chart = drawable.find((candidate) => candidate.leads);
  if (chart) appendChart(section("Over time"), chart, false);
  showConnections();
  showPauses();
  showTaps();
}
