"use strict";
// The pieces that every section is made of.
// Text enters the page only through element(), which never parses it as markup.

function element(name, className, ...children) {
  const node = document.createElement(name);
  if (className) node.className = className;
  node.append(...children.flat().filter((child) => child !== undefined && child !== null));
  return node;
}

function table(titles, rows) {
  const row = (name, cells) => element("tr", "", cells.map((cell) => element(name, "", cell)));
  return element("table", "", element("thead", "", row("th", titles)),
    element("tbody", "", rows.map((cells) => row("td", cells))));
}

function facts(pairs) {
  return element("dl", "", pairs.filter(([, value]) => value)
    .flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)]));
}

const paragraph = (...children) => element("p", "", ...children);
const code = (text) => element("code", "", text);
const card = (className, ...children) => element("div", `card ${className}`, ...children);
const tag = (tone, text) => element("span", `tag ${tone}`, text);
const note = (text) => element("span", "note", text);
const folded = (title, content) => element("details", "card", element("summary", "", title), content);
const keyCell = (key, entry) => [code(key), note(entry.help || "")];

const micro = (text) => text.replace(/(\d) us\b/g, "$1\u00a0\u00b5s");
const percent = (share) => `${Math.round(100 * share)}%`;
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

const SCALES = {
  "ns": ["ns", "\u00b5s", "ms", "s"],
  "bit/s": ["b/s", "kb/s", "Mb/s", "Gb/s"],
  "bytes": ["B", "KB", "MB", "GB"],
  "1/s": ["/s", "k/s", "M/s", "G/s"],
};

function quantity(value, unit, digits = 4) {
  if (value === undefined || value === null) return "";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value !== "number") return String(value);
  const steps = SCALES[unit];
  if (!steps && Number.isInteger(value)) return value.toLocaleString("en-US");
  let step = 0;
  for (; steps && Math.abs(value) >= 1000 && step + 1 < steps.length; step++) value /= 1000;
  const number = String(Number(value.toPrecision(digits)));
  return steps ? `${number}\u00a0${steps[step]}` : number;
}

// One value of a parameter may stand for a word, such as "unlimited".
function setting(key, value, unit) {
  const special = words.settings[key];
  return special && special.value === value ? special.word : quantity(value, unit);
}

function range({ low, high, unit }) {
  if (low === high) return "";
  if (low === undefined) return `at most ${quantity(high, unit)}`;
  if (high === undefined) return `at least ${quantity(low, unit)}`;
  let digits = 4;
  while (digits < 9 && quantity(low, unit, digits) === quantity(high, unit, digits)) digits++;
  return `${quantity(low, unit, digits)} to ${quantity(high, unit, digits)}`;
}

function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
