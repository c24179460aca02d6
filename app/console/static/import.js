// The import page. The file stays in the browser, and is sent again whenever a choice about it changes.

import { isEdited, preview } from "./page.js";

const SAMPLE_BYTES = 4 * 2 ** 20;
const [LINE_FEED, QUOTE, NUL] = [10, 34, 0];

// A preview needs only the first rows of a long text file.
async function sampleOf(file) {
  if (file.size <= SAMPLE_BYTES || !/\.(csv|tsv|txt|dat|data|jsonl)$/i.test(file.name)) return file;
  const bytes = new Uint8Array(await file.slice(0, SAMPLE_BYTES).arrayBuffer());
  if (bytes.includes(NUL)) return file; // UTF-16, or not text at all
  let [end, quoted] = [0, false];
  bytes.forEach((byte, at) => {
    if (byte === QUOTE) quoted = !quoted;
    if (byte === LINE_FEED && !quoted) end = at + 1;
  });
  return end > SAMPLE_BYTES / 2 ? file.slice(0, end) : file;
}

function forgetChoices(form) {
  for (const field of form.querySelectorAll("#choices :is(input, select), #name")) {
    if (field.id === "name" && isEdited(field)) continue;
    field.type === "checkbox" ? (field.checked = false) : (field.value = "");
  }
}

export function readAsChosen(form) {
  const picker = form.querySelector("[type=file]");
  const drop = form.querySelector(".drop");
  let file, sample;

  picker.addEventListener("change", async () => {
    const chosen = picker.files[0];
    if (!chosen) return;
    if (file && file.name !== chosen.name) forgetChoices(form);
    picker.value = ""; // or choosing the same file again, once it is mended, would go unnoticed
    [file, sample] = [chosen, await sampleOf(chosen)];
    drop.querySelector("strong").textContent = file.name;
    preview(form);
  });
  form.addEventListener("formdata", ({ formData }) => {
    if (file) formData.set("file", formData.get("action") === "import" ? file : sample, file.name);
  });
  for (const name of ["dragenter", "dragleave", "drop"]) {
    picker.addEventListener(name, () => drop.classList.toggle("over", name === "dragenter"));
  }
  const zones = form.elements.time_zone;
  const own = Intl.DateTimeFormat().resolvedOptions().timeZone;
  if (zones && [...zones.options].some((option) => option.value === own)) zones.value = own;
}
