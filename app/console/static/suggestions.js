// Fills the one list of suggestions with those for the field that is being typed in.

let asking;

async function suggest({ target: field }) {
  const of = field.dataset?.suggest;
  if (!of) return;
  const attribute = field.closest(".row")?.querySelector("select")?.value ?? "";
  const body = new URLSearchParams({ of, attribute, text: field.value, several: field.dataset.several ?? "" });
  asking?.abort();
  asking = new AbortController();
  const address = field.closest("[data-suggestions]").dataset.suggestions;
  const answer = fetch(address, { method: "POST", body, signal: asking.signal });
  const found = await answer.then((response) => response.json()).catch(() => null);
  if (found) field.list.replaceChildren(...found.map(([value, label]) => new Option(label, value)));
}

document.addEventListener("focusin", (event) => {
  if (event.target.dataset?.suggest) event.target.list.replaceChildren();
  suggest(event);
});
document.addEventListener("input", suggest);
