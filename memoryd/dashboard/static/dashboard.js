// Pages work without this. It keeps the overview live, and the keyboard's place.
"use strict";

const REFRESH_MS = 2000;
const live = document.getElementById("live");
let shown;

function focusButton(about) {
  if (about) document.querySelector(`button[data-about="${CSS.escape(about)}"]`)?.focus();
}

async function refresh() {
  const response = await fetch("live");
  if (response.status === 401) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const html = await response.text();
  if (html === shown) return;
  const about = document.activeElement?.dataset.about;
  live.innerHTML = shown = html;
  focusButton(about);
}

async function keepLive() {
  if (!document.hidden) {
    document.getElementById("stale").hidden = await refresh().then(() => true, () => false);
  }
  setTimeout(keepLive, REFRESH_MS);
}

document.addEventListener("submit", ({ submitter }) => {
  sessionStorage.setItem("about", submitter?.dataset.about ?? "");
});

document.addEventListener("keydown", (event) => {
  const busy = event.ctrlKey || event.metaKey || event.altKey;
  if (event.key !== "/" || busy || event.target.matches("input, textarea, select")) return;
  if (!document.querySelector("nav")) return;
  event.preventDefault();
  const query = document.querySelector("input[type=search]");
  if (query) query.select();
  else location.assign("search");
});

focusButton(sessionStorage.getItem("about"));
sessionStorage.removeItem("about");
if (live) setTimeout(keepLive, REFRESH_MS);
