"use strict";
const table = document.getElementById("drives");
const search = document.getElementById("search");
const rows = [...table.tBodies[0].rows];
const headers = [...table.tHead.rows[0].cells];
const collator = new Intl.Collator("en", { numeric: true });

// udev writes underscores where people write spaces.
const folded = (text) => text.toLowerCase().replaceAll("_", " ");
const textOf = (cell) => (cell.querySelector("a") ?? cell).textContent;

function filter() {
  const words = folded(search.value).split(/\s+/);
  for (const row of rows) {
    const text = folded([...row.cells].filter((cell) => !("value" in cell.dataset)).map(textOf).join(" "));
    row.hidden = !words.every((word) => text.includes(word));
  }
  const shown = rows.filter((row) => !row.hidden).length;
  document.getElementById("count").textContent = `${shown} of ${rows.length} drives`;
}

function sortBy(header) {
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  headers.forEach((each) => each.removeAttribute("aria-sort"));
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const compare = header.classList.contains("number") ? (a, b) => a - b : collator.compare;
  const keyOf = (row) => row.cells[header.cellIndex].dataset.value ?? textOf(row.cells[header.cellIndex]);
  // Rows without a value go last either way.
  const order = (a, b) => (a === "") - (b === "") || sign * compare(a, b);
  table.tBodies[0].append(...[...rows].sort((a, b) => order(keyOf(a), keyOf(b))));
}

headers.forEach((header) => header.querySelector("button")?.addEventListener("click", () => sortBy(header)));
search.addEventListener("input", filter);
document.getElementById("controls").hidden = false;
sortBy(headers[0]);
filter();
