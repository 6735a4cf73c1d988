"use strict";
// In the units of a chart.
const REACH = 40, MEASURED_BONUS = 6;
const tooltip = document.getElementById("tooltip");
let chosen = null;

function choose(hint) {
  chosen?.classList.remove("chosen");
  chosen = hint;
  tooltip.hidden = !hint;
  if (!hint) return;
  hint.classList.add("chosen");
  tooltip.textContent = hint.dataset.hint;
  const mark = hint.getBoundingClientRect(), { offsetWidth: width, offsetHeight: height } = tooltip;
  const left = Math.min(mark.x + mark.width / 2 - width / 2, document.documentElement.clientWidth - width - 4);
  tooltip.style.left = `${Math.max(4, left)}px`;
  tooltip.style.top = `${mark.top > height + 12 ? mark.top - height - 8 : mark.bottom + 8}px`;
}

// The tooltip follows its point when the page moves under it.
for (const change of ["scroll", "resize"]) addEventListener(change, () => choose(chosen));

for (const chart of document.querySelectorAll(".chart")) {
  const hints = [...chart.querySelectorAll(".hint")];
  const chooseNearest = (event) => {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(chart.getScreenCTM().inverse());
    let nearest = null, least = REACH;
    for (const hint of hints) {
      const bonus = hint.classList.contains("measured") ? MEASURED_BONUS : 0;
      const distance = Math.hypot(hint.cx.baseVal.value - x, hint.cy.baseVal.value - y) - bonus;
      if (distance < least) [nearest, least] = [hint, distance];
    }
    choose(nearest);
  };
  chart.addEventListener("pointermove", chooseNearest);
  chart.addEventListener("pointerdown", chooseNearest);
  // A finger leaves as soon as it lifts, before the hint can be read.
  chart.addEventListener("pointerleave", (event) => event.pointerType === "touch" || choose(null));
  chart.addEventListener("blur", () => hints.includes(chosen) && choose(null));
  chart.addEventListener("keydown", (event) => {
    const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
    if (step) choose(hints.at((hints.indexOf(chosen) + step) % hints.length));
  });
}

for (const link of document.querySelectorAll("nav a")) {
  link.addEventListener("click", () => document.querySelector(`${link.hash} > details`)?.setAttribute("open", ""));
}

for (const button of document.querySelectorAll(".commands button")) {
  const lines = button.nextElementSibling;
  button.hidden = false;
  button.addEventListener("click", async () => {
    // The clipboard is refused to a page that came over plain HTTP; a selection never is.
    getSelection().selectAllChildren(lines);
    const copied = await navigator.clipboard?.writeText(lines.textContent).then(() => true, () => false);
    button.textContent = copied ? "Copied" : "Selected";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}
