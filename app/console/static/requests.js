// Requests for pages. If the session has ended, the user signs in over the page, and the request is sent again.

function request(address, body, { signal, onProgress } = {}) {
  return new Promise((resolve, reject) => {
    const sent = new XMLHttpRequest(); // fetch cannot tell an upload's progress
    sent.open(body ? "POST" : "GET", address);
    sent.responseType = "document";
    sent.upload.onprogress = ({ loaded, total }) => onProgress?.(loaded / total);
    sent.onload = () => resolve({ page: sent.response, url: new URL(sent.responseURL), status: sent.status });
    sent.onerror = sent.onabort = reject;
    if (signal?.aborted) return reject();
    signal?.addEventListener("abort", () => sent.abort());
    sent.send(body);
  });
}

const signInFormOf = (answer) => answer.page?.querySelector(".sign-in");
let signingIn;

function signIn(form) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  const show = (form) => {
    form.querySelector("h1").textContent = dialog.ariaLabel = "Sign in again to go on";
    form.elements.then.remove();
    dialog.replaceChildren(form);
    dialog.showModal();
    form.elements.key.focus();
  };
  show(form);
  dialog.addEventListener("submit", async (event) => {
    event.preventDefault();
    const again = signInFormOf(await request(event.target.action, new FormData(event.target)));
    again ? show(again) : dialog.close("signed in");
  });
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      signingIn = undefined;
      resolve(Boolean(dialog.returnValue));
    };
  });
}

// Gives nothing if the user declines to sign in.
export async function load(address, body, options) {
  const answer = await request(address, body, options);
  if (!signInFormOf(answer)) return answer;
  signingIn ??= signIn(signInFormOf(answer));
  return (await signingIn) ? load(address, body, options) : undefined;
}
