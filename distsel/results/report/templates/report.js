// Searches, sorts and pages the table. Only one page of rows is ever in the document.
"use strict";
const PAGE_ROWS = 50;
const byId = (id) => document.getElementById(id);
const columns = JSON.parse(byId("data").textContent);
const [names, verdicts] = columns.map((column) => column.values);
const texts = columns.filter((column) => column.type === "text");
const haystack = names.map((_, row) => texts.map((column) => column.values[row]).join("\n").toLowerCase());
const collator = new Intl.Collator("en", { numeric: true });
const count = (number) => number.toLocaleString("en");
const isKept = (row) => verdicts[row] === "kept";

const order = names.map((_, row) => row);
let matches = order;
let start = 0;

function shown(value, type) {
  if (typeof value !== "number") return value ?? "";
  if (type === "share") {
    if (value > 0 && value < 0.001) return "<0.1%";
    return value > 0.999 && value < 1 ? ">99.9%" : `${+(100 * value).toFixed(1)}%`;
  }
  if (Number.isInteger(value) || Math.abs(value) >= 1000) return count(Math.round(value));
  return Math.abs(value) < 0.001 ? value.toExponential(1) : value.toFixed(3);
}

function draw() {
  const page = matches.slice(start, start + PAGE_ROWS);
  const body = document.querySelector("tbody");
  body.replaceChildren();
  for (const row of page) {
    const line = body.insertRow();
    line.classList.toggle("kept", isKept(row));
    for (const { values, type } of columns) {
      const cell = line.insertCell();
      cell.className = type;
      cell.appendChild(document.createElement("div")).textContent = shown(values[row], type);
    }
  }
  byId("count").textContent = page.length
    ? `${count(start + 1)}–${count(start + page.length)} of ${count(matches.length)}`
    : "No column matches";
  byId("pager").hidden = matches.length <= PAGE_ROWS;
  byId("previous").disabled = start === 0;
  byId("next").disabled = start + PAGE_ROWS >= matches.length;
}

function filter() {
  const query = byId("search").value.trim().toLowerCase();
  const show = byId("show").value;
  matches = order.filter((row) => haystack[row].includes(query) && (show === "all" || isKept(row) === (show === "kept")));
  start = 0;
  draw();
}

function sort({ values, type, label }, header) {
  const before = header.getAttribute("aria-sort");
  const ascending = before ? before === "descending" : type === "text" || label === "rank";
  for (const other of header.parentNode.children) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", ascending ? "ascending" : "descending");
  // JSON has no infinities, so they come as text.
  const size = (value) => ({ inf: Infinity, "-inf": -Infinity })[value] ?? value;
  const keys = type === "text" ? values : values.map(size);
  const compare = type === "text" ? collator.compare : (a, b) => (a > b) - (a < b);
  const sign = ascending ? 1 : -1;
  // Empty cells go last either way.
  order.sort((a, b) => (keys[a] === null) - (keys[b] === null) || sign * compare(keys[a], keys[b]));
  filter();
}

for (const column of columns) {
  const header = document.querySelector("thead tr").appendChild(document.createElement("th"));
  Object.assign(header, { className: column.type, scope: "col", title: column.meaning ?? "" });
  header.appendChild(document.createElement("button")).textContent = column.label;
  header.addEventListener("click", () => sort(column, header));
}
for (const [id, pages] of [["previous", -1], ["next", 1]]) {
  byId(id).addEventListener("click", () => {
    start += pages * PAGE_ROWS;
    draw();
  });
}
byId("search").addEventListener("input", filter);
byId("show").addEventListener("change", filter);
filter();
