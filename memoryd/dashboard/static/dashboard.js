// Pages work without this. It keeps the overview live, fetches the turns behind a line, and
// keeps the reader's place across a form.
"use strict";

const REFRESH_MS = 2000;
const live = document.getElementById("live");
let shown;

function focusButton(about) {
  if (about) document.querySelector(`button[data-about="${CSS.escape(about)}"]`)?.focus({ preventScroll: true });
}

async function fragment(address) {
  const response = await fetch(address);
  if (response.status === 401) location.reload();
  if (!response.ok) throw new Error(response.statusText);
  return response.text();
}

async function refresh() {
  const figures = await fragment("live");
  if (figures === shown) return;
  const html = await fragment("live?plots=yes");
  const about = document.activeElement?.dataset.about;
  live.innerHTML = html;
  shown = figures;
  focusButton(about);
}

async function keepLive() {
  if (!document.hidden) {
    document.getElementById("stale").hidden = await refresh().then(() => true, () => false);
  }
  setTimeout(keepLive, REFRESH_MS);
}

// The event does not bubble, so it is caught on its way down.
document.addEventListener("toggle", async ({ target }) => {
  const address = target.dataset.fetch;
  if (!(target.open && address)) return;
  const html = await fragment(address).catch(() => null);
  if (html === null) return; // The links to the turns stay.
  target.querySelector(".behind").innerHTML = html;
  delete target.dataset.fetch;
}, true);

document.addEventListener("submit", ({ target, submitter }) => {
  if (target.method !== "post") return;
  const place = { about: submitter?.dataset.about, path: location.pathname, top: scrollY };
  sessionStorage.setItem("place", JSON.stringify(place));
});

document.addEventListener("keydown", (event) => {
  const busy = event.ctrlKey || event.metaKey || event.altKey || event.repeat;
  if (busy || event.target.matches("input, textarea, select")) return;
  document.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key)}"]`)?.click();
  const search = document.querySelector("nav a[href^=search]");
  if (event.key !== "/" || !search) return;
  event.preventDefault();
  const query = document.querySelector("input[type=search]");
  if (query) query.select();
  else search.click();
});

const place = JSON.parse(sessionStorage.getItem("place"));
sessionStorage.removeItem("place");
if (place && document.querySelector(".done")) {
  if (place.path.replace(/\/$/, "/project") === location.pathname) scrollTo(0, place.top);
  focusButton(place.about);
}
if (live) setTimeout(keepLive, REFRESH_MS);
