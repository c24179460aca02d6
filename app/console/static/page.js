// Forms are sent, and pages refreshed, in place. So nothing that was typed is lost, and Back never repeats a form.

import { morph } from "./morph.js";
import { load } from "./requests.js";

const main = () => document.querySelector("main");
const editedAt = new WeakMap();
let clock = 0;
let newest; // aborts the request before it, whose answer would be out of date
let isLeaving = false;
let lastPress; // until it is answered
let presses = Promise.resolve();
const isSaving = () => isLeaving || Boolean(lastPress);

document.addEventListener("input", ({ target }) => editedAt.set(target, ++clock));
export const isEdited = (field) => editedAt.has(field);

function isAsServed(field) {
  if (field.options) return field.selectedIndex === Math.max(0, [...field.options].findIndex((each) => each.defaultSelected));
  return field.type === "checkbox" ? field.checked === field.defaultChecked : field.value === field.defaultValue;
}

// Tells the listeners of what was typed or chosen before the scripts arrived.
export function catchUp() {
  for (const field of main().querySelectorAll("input, select, textarea")) {
    if (!isAsServed(field)) for (const name of ["input", "change"]) field.dispatchEvent(new Event(name, { bubbles: true }));
  }
}

function complain(message, form) {
  document.querySelector("#complaint")?.remove();
  const notice = Object.assign(document.createElement("div"), { id: "complaint", className: "notice bad", role: "alert" });
  notice.textContent = message;
  const block = form?.closest("main > *");
  block ? block.before(notice) : main().prepend(notice);
  notice.scrollIntoView({ block: "nearest" });
}

function pointOut(notice) {
  if (!notice) return;
  if (!notice.matches("input, select, textarea")) notice.tabIndex = -1;
  notice.focus();
}

// Returns whether the browser is leaving for another page.
async function exchange(address, form, body, sentAt = clock) {
  newest?.abort();
  const { signal } = (newest = new AbortController());
  const bar = form?.querySelector("[data-upload]");
  if (bar) bar.hidden = false;
  try {
    const answer = await load(address, body, { signal, onProgress: (share) => bar && (bar.value = share) });
    if (!answer || signal.aborted) return false;
    const { page, url, status } = answer;
    const problem = page?.querySelector("[data-problem]");
    if (!page?.querySelector("main") || (problem && form)) {
      complain(problem?.textContent ?? `The service could not answer (${status}). Try again.`, form);
      return false;
    }
    const isRedirected = url.href !== new URL(address, location).href.split("#")[0];
    if (isRedirected && url.pathname !== location.pathname) {
      form ? location.assign(url) : location.replace(url);
      return true;
    }
    if (isRedirected) history.replaceState(null, "", url);
    const wasSent = (field) => field.form === form && editedAt.get(field) <= sentAt;
    morph(main(), page.querySelector("main"), (field) => isEdited(field) && !wasSent(field));
    document.title = page.title;
    if (isSaving()) pointOut(main().querySelector("[role=alert], [aria-invalid], .notice[role=status]"));
  } catch {
    const advice = form?.enctype === "multipart/form-data" ? "If the file has changed, choose it again." : "Try again.";
    if (!signal.aborted) complain(`The service could not be reached. ${advice}`, form);
  } finally {
    if (bar && !signal.aborted) bar.hidden = true;
    if (!signal.aborted) newest = undefined;
  }
  return false;
}

// `form.action` may be a button of that name.
const addressOf = (form, button) => button?.getAttribute("formaction") ?? form.getAttribute("action") ?? location.href;

// A press waits for the one before it, unless it only repeats it.
export function save(form, button) {
  const [address, body, sentAt] = [addressOf(form, button), new FormData(form, button), clock];
  const press = { asks: `${address} ${new URLSearchParams(body)}` };
  if (isLeaving || press.asks === lastPress?.asks) return;
  lastPress = press;
  if (button) button.ariaBusy = "true";
  presses = presses.then(async () => {
    isLeaving ||= await exchange(address, form, body, sentAt);
    if (lastPress === press) lastPress = undefined;
    if (button && !isLeaving) button.ariaBusy = null;
  });
}

// Shows what the form would do, and saves nothing.
export async function preview(form, button) {
  if (isSaving()) return;
  const body = new FormData(form, button);
  body.set("action", "preview");
  await exchange(addressOf(form, button), form, body);
}

export const isBusy = () => isSaving() || Boolean(newest);

export async function refresh(address = location.href) {
  if (!isBusy() && (await exchange(address))) isLeaving = true;
}

// A page that the browser kept for Back is as it was left.
window.addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  isLeaving = false;
  const live = document.querySelector("form[data-live]");
  live ? preview(live) : refresh();
});
