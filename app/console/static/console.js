// What links and forms cannot do alone: sending in place, progress, further rows, and figures that come later.

import { readAsChosen } from "./import.js";
import { catchUp, isBusy, preview, refresh, save } from "./page.js";
import "./suggestions.js";

const [POLL_MS, RETRY_MS] = [400, 5000];

async function watchJob(card) {
  const stage = card.querySelector("[role=status]");
  const response = await fetch(card.dataset.job).catch(() => null);
  if (!response || response.status >= 500) return (stage.textContent = "the service is not answering; still trying");
  const job = response.ok && !response.redirected && (await response.json());
  if (!job || job.finished_at) return refresh();
  card.querySelector("progress").value = job.progress;
  if (job.stage && job.stage !== stage.textContent) stage.textContent = job.stage;
}

function follow(link) {
  return link.closest("form[data-live]") ? preview(link.closest("form")) : refresh(link.href);
}

async function keepUpToDate() {
  const [card, link] = ["[data-job]", "[data-follow]"].map((selector) => document.querySelector(selector));
  try {
    if (link && !isBusy()) await follow(link);
    if (card) await watchJob(card);
  } finally {
    setTimeout(keepUpToDate, document.querySelector("#complaint") ? RETRY_MS : POLL_MS);
  }
}

function emptied(row) {
  row.querySelectorAll(".fault, .hint").forEach((note) => note.remove());
  for (const field of row.querySelectorAll("input, select")) {
    field.matches("select") ? (field.selectedIndex = 0) : (field.value = "");
    for (const name of ["aria-invalid", "aria-describedby"]) field.removeAttribute(name);
  }
  return row;
}

function changeRows(button) {
  const set = button.closest("fieldset");
  const rows = [...set.querySelectorAll(".rule-row")];
  if (button.matches("[data-add-row]")) {
    const row = emptied(rows.at(-1).cloneNode(true));
    rows.at(-1).after(row);
    row.querySelector("input, select").focus();
  } else {
    set.querySelector("[data-add-row]").focus();
    rows.length > 1 ? button.closest(".rule-row").remove() : emptied(rows[0]);
  }
  preview(set.form);
}

// The demo's link carries the key after the #, which a browser never sends.
function signInFromLink(field) {
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  if (!key) return;
  history.replaceState(null, "", location.pathname + location.search);
  field.value = key;
  field.form.submit();
}

document.addEventListener("click", (event) => {
  const { target } = event;
  if (target.matches("[data-back]")) history.back();
  if (target.matches("[data-add-row], [data-remove-row]")) changeRows(target);
  if (target.matches("button") && event.detail > 1) event.preventDefault(); // a double click sends a form once
});

document.addEventListener("change", ({ target }) => {
  if (target.closest("[data-live]")) preview(target.form);
});

// A form that leads away takes another's fields along, so that what was typed there is saved.
document.addEventListener("formdata", ({ target, formData }) => {
  if (!target.dataset.with) return;
  for (const field of new FormData(document.getElementById(target.dataset.with))) formData.append(...field);
});

document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  const isDownload = /\/files\/[^/]+$/.test(form.getAttribute("action"));
  if (event.defaultPrevented) return;
  const isPreview = submitter?.matches("[data-preview]");
  const question = form.dataset.confirm ?? form.querySelector("[data-confirm]:checked")?.dataset.confirm;
  if (question && !isPreview && !confirm(question)) return event.preventDefault();
  if (form.getAttribute("method") !== "post" || form.matches("[data-plain]") || isDownload) return;
  event.preventDefault();
  (isPreview ? preview : save)(form, submitter);
});

document.querySelectorAll("[data-import]").forEach(readAsChosen);
catchUp();
document.querySelectorAll(".sign-in [name=key]").forEach(signInFromLink);
keepUpToDate();
