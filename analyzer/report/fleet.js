"use strict";
// The fleet of a scan or a triage: a tile for each leaf on each rail, and a cell for each NIC.

const MARKS = { outlier: "outlier", unsettled: "not settled", unjudged: "not judged", in_order: "in order" };
const CELLS_MAX = 20000; // in a larger fleet, only the marked NICs get a cell
const NAMES_SHOWN = 4;

function leafTile(leaf, allCells) {
  const markOf = (host) => Object.hasOwn(leaf.marked, host) ? leaf.marked[host] : "in_order";
  const cells = leaf.hosts.filter((host) => allCells || markOf(host) !== "in_order").map((host) => {
    const cell = element("i", markOf(host));
    cell.title = `${host} ${leaf.rail}: ${MARKS[markOf(host)]}`;
    return cell;
  });
  const odd = leaf.hosts.filter((host) => markOf(host) === "outlier");
  const names = odd.slice(0, NAMES_SHOWN).join(" ") + (odd.length > NAMES_SHOWN ? " \u2026" : "");
  const tile = element("div", `leaf ${leaf.mark}`,
    element("div", "names", element("span", "", leaf.leaf || "leaf unknown"), " ", element("b", "", names)),
    element("div", "cells", cells));
  tile.title = `${leaf.hosts[0]} to ${leaf.hosts.at(-1)}: ${counted(leaf.hosts.length, "NIC")}`;
  return tile;
}

function showFleet() {
  if (!result.fleet) return;
  const { leaves, skipped, next } = result.fleet;
  const rails = new Map(leaves.map((leaf) => [leaf.rail, []]));
  const allCells = leaves.reduce((sum, leaf) => sum + leaf.hosts.length, 0) <= CELLS_MAX;
  for (const leaf of [...leaves].sort((a, b) => !a.leaf - !b.leaf)) rails.get(leaf.rail).push(leafTile(leaf, allCells));
  if (next) section("Next", card("", code(next), note("Settle what the draft marks CHECK first.")));
  if (leaves.length) {
    section("The fleet",
      element("p", "note", "A column for each rail, a tile for each leaf, a cell for each NIC. A frame marks a leaf or its uplinks."),
      element("p", "note key", Object.entries(MARKS).flatMap(([mark, text]) => [element("i", mark), text])),
      card("fleet", [...rails].map(([rail, tiles]) => element("div", "rail", element("h3", "", rail), tiles))));
  }
  if (skipped.length) {
    section("Skipped", card("rows", table(["Hosts", "NIC", "Why"],
      skipped.map((row) => [code(row.hosts), row.nic || "all", capitalised(row.reason)]))));
  }
}
