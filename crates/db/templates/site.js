"use strict";
const table = document.getElementById("drives");
const search = document.getElementById("search");
const rows = [...table.tBodies[0].rows];
const headers = [...table.tHead.rows[0].cells];
const collator = new Intl.Collator("en", { numeric: true });

// Runs of letters and runs of digits, so that "970pro" and "970_PRO" have the same words.
const wordsOf = (text) => text.toLowerCase().match(/\p{L}+|\p{N}+/gu) ?? [];
const textOf = (cell) => (cell.querySelector("a") ?? cell).textContent;

// The history keeps this for the way back from a drive's page, even on file://.
const state = { typed: "", column: 0, sign: 1, ...history.state };

function filter() {
  const typed = wordsOf(state.typed);
  // Makers run their words together, as in "SKhynix", while a number or a short word counts only from its start.
  const fits = (own, word) => (/^\p{L}{4}/u.test(word) ? own.includes(word) : own.startsWith(word));
  const having = (text) => rows.filter((row) => typed.every((word) => wordsOf(text(row)).some((own) => fits(own, word))));
  const named = having((row) => row.dataset.names);
  // Only what names no drive is looked for among the verdicts and methods.
  const prose = (row) => [...row.cells].filter((cell) => !("value" in cell.dataset)).map(textOf).join(" ");
  const shown = named.length > 0 ? named : having(prose);
  rows.forEach((row) => (row.hidden = !shown.includes(row)));
  document.getElementById("count").textContent = `${shown.length} of ${rows.length} drives`;
}

function sort() {
  const { sign } = state, header = headers[state.column];
  headers.forEach((each) => each.removeAttribute("aria-sort"));
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const compare = header.classList.contains("number") ? (a, b) => a - b : collator.compare;
  const keyOf = (row) => row.cells[header.cellIndex].dataset.value ?? textOf(row.cells[header.cellIndex]);
  // Rows without a value go last either way.
  const order = (a, b) => (a === "") - (b === "") || sign * compare(a, b);
  table.tBodies[0].append(...[...rows].sort((a, b) => order(keyOf(a), keyOf(b))));
}

function change(changes) {
  history.replaceState(Object.assign(state, changes), "");
  sort();
  filter();
}

headers.forEach((header, column) =>
  header.querySelector("button")?.addEventListener("click", () => change({ column, sign: column === state.column ? -state.sign : 1 })),
);
search.addEventListener("input", () => change({ typed: search.value }));
document.getElementById("controls").hidden = false;
search.value = state.typed;
change({});
