// The import page. The file stays in the browser, and is sent again whenever a choice about it changes.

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

export function readAsChosen(form) {
  const picker = form.querySelector("[type=file]");
  const drop = form.querySelector(".drop");
  const sending = form.querySelector("[data-sending]");
  const [status, bar] = sending.children;
  const address = form.getAttribute("action"); // `form.action` is the button of that name
  const reading = () => form.querySelector("#reading");
  let request, shownFile, importing;

  async function send(button) {
    const file = picker.files[0];
    if (!file || importing) return;
    importing = button?.value === "import";
    const fields = new FormData(form, button);
    fields.set("file", importing ? file : await sampleOf(file), file.name);
    request?.abort();
    request = new XMLHttpRequest(); // fetch cannot tell an upload's progress
    request.open("POST", address);
    request.responseType = "document";
    request.upload.onprogress = ({ loaded, total }) => (bar.value = loaded / total);
    request.onload = show;
    request.onerror = () => fail("The file could not be sent. Check the connection, and choose it again.");
    status.textContent = importing ? "Uploading" : "Reading the first rows";
    sending.hidden = !(importing || reading().hidden);
    if (importing) sending.scrollIntoView({ block: "nearest" });
    reading().ariaBusy = "true";
    request.send(fields);
  }

  function fail(message) {
    status.textContent = message;
    sending.hidden = importing = false;
    reading().ariaBusy = "false";
  }

  function show({ target: { response, responseURL } }) {
    if (new URL(responseURL).pathname !== address) return location.assign(responseURL);
    const fresh = response?.querySelector("#reading");
    if (!fresh) return fail(response?.querySelector("[role=alert]")?.textContent ?? "The file was refused.");
    const focused = document.activeElement.id;
    fresh.querySelector("details").open ||= reading().querySelector("details")?.open;
    reading().replaceWith(fresh);
    sending.hidden = true;
    importing = false;
    const name = fresh.querySelector("#name");
    if (name) name.value ||= picker.files[0].name.split(".")[0];
    document.getElementById(focused)?.focus();
    fresh.querySelector("[role=alert]")?.scrollIntoView({ block: "nearest" });
  }

  picker.addEventListener("change", () => {
    if (!picker.files[0]) return;
    if (shownFile) reading().replaceChildren(); // its choices were about another file
    reading().hidden = shownFile = true;
    drop.querySelector("strong").textContent = picker.files[0].name;
    send();
  });
  form.addEventListener("change", ({ target }) => target.closest("#reading .card") && send());
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    send(event.submitter);
  });
  for (const name of ["dragenter", "dragleave", "drop"]) {
    picker.addEventListener(name, () => drop.classList.toggle("over", name === "dragenter"));
  }
}
