// What links and forms cannot do alone: progress, confirmations, further rows, and figures that come later.

import { readAsChosen } from "./import.js";

const POLL_MS = 500;
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function watchJob(card) {
  const stage = card.querySelector("[role=status]");
  for (;;) {
    await pause(POLL_MS);
    const response = await fetch(card.dataset.job).catch(() => null);
    if (!response || response.status >= 500) {
      stage.textContent = "the service is not answering; still trying";
      continue;
    }
    const job = response.ok && !response.redirected && (await response.json());
    if (!job || job.finished_at) return location.replace(location.pathname + location.search);
    card.querySelector("progress").value = job.progress;
    if (job.stage && job.stage !== stage.textContent) stage.textContent = job.stage;
  }
}

async function follow(link) {
  link.hidden = true;
  try {
    const page = new DOMParser().parseFromString(await (await fetch(link.href)).text(), "text/html");
    document.querySelector("main").replaceWith(page.querySelector("main"));
  } catch {
    link.hidden = false;
  }
}

function emptied(row) {
  for (const input of row.querySelectorAll("input")) input.value = "";
  return row;
}

// The demo's link carries the key after the #, which a browser never sends.
function signInFromLink(field) {
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  if (!key) return;
  history.replaceState(null, "", location.pathname + location.search);
  field.value = key;
  field.form.submit();
}

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-back]")) history.back();
  const rows = [...(target.closest("fieldset")?.querySelectorAll(".row") ?? [])];
  if (target.matches("[data-add-row]")) {
    const row = emptied(rows.at(-1).cloneNode(true));
    rows.at(-1).after(row);
    row.querySelector("input").focus();
  }
  if (target.matches("[data-remove-row]")) {
    target.closest("fieldset").querySelector("[data-add-row]").focus();
    rows.length > 1 ? target.closest(".row").remove() : emptied(rows[0]);
  }
});

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
  if (event.target.matches("[data-slow]")) event.target.querySelector("progress").hidden = false;
});

document.querySelectorAll("[data-job]").forEach(watchJob);
document.querySelectorAll("[data-follow]").forEach(follow);
document.querySelectorAll("[data-import]").forEach(readAsChosen);
document.querySelectorAll(".sign-in [name=key]").forEach(signInFromLink);
