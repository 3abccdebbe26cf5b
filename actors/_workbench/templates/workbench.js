// The little that the pages cannot do without a script. Each behaviour is asked for by a data- attribute.
"use strict";

document.addEventListener("click", (event) => {
  if (event.target.closest("[data-back]")) history.back();
  const printing = event.target.closest("[data-print]");
  if (printing) (document.getElementById(printing.dataset.print)?.contentWindow ?? window).print();
});

// data-filter on a text box names a table, and hides the rows of it that lack the text.
document.addEventListener("input", (event) => {
  const table = document.getElementById(event.target.dataset.filter);
  const wanted = event.target.value.toLowerCase();
  for (const row of table?.tBodies[0].rows ?? []) row.hidden = !row.cells[0].textContent.toLowerCase().includes(wanted);
});

// data-working on a form says what is happening while its answer takes a while.
document.addEventListener("submit", (event) => {
  const text = event.target.dataset.working;
  if (text && event.submitter) event.submitter.textContent = text;
});

// data-saves on a form keeps its edits: a link saves them first, and the browser asks before any other way out.
// data-unsaved marks one that was refused. Its links only ask, so that a refusal traps nobody.
const saving = document.querySelector("form[data-saves]");
let isEdited = false;
let isSent = false;
saving?.addEventListener("input", () => { isEdited = true; isSent = false; });
saving?.addEventListener("submit", () => { isSent = true; });
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  if (!link || !isEdited || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const button = Object.assign(document.createElement("button"), { name: "then", value: link.getAttribute("href"), hidden: true });
  saving.requestSubmit(saving.appendChild(button));
});
window.addEventListener("beforeunload", (event) => {
  if (!isSent && (isEdited || saving?.hasAttribute("data-unsaved"))) event.preventDefault();
});

// data-live on an element has it fetched again each second, until the page no longer marks it so.
async function keepLive() {
  const shown = document.querySelector("[data-live]");
  if (!shown) return;
  try {
    const answer = await fetch(location.href);
    const fresh = new DOMParser().parseFromString(await answer.text(), "text/html").querySelector("[data-live]");
    if (!fresh) return location.reload();
    if (fresh.innerHTML !== shown.innerHTML) shown.innerHTML = fresh.innerHTML;
  } catch {
    shown.textContent = "The workbench has stopped. Start it again, and use its new address.";
    return;
  }
  setTimeout(keepLive, 1000);
}
setTimeout(keepLive, 1000);
