// Pages work without this. It keeps the overview live, fetches the turns behind a line, names
// the reader's time zone, and keeps their place across a form.
"use strict";

const REFRESH_MS = 2000;
const STOPS = "main :is(.line, article.card)";
const notice = document.querySelector(".done");
const live = document.getElementById("live");
let shown;

function focusButton(about) {
  const button = about && document.querySelector(`button[data-about="${CSS.escape(about)}"]`);
  if (button) button.focus({ preventScroll: true });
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
    const answered = await refresh().then(() => true, () => false);
    document.getElementById("stale").hidden = answered;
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
  for (const turn of target.querySelectorAll(".turn")) {
    turn.scrollTop = (turn.querySelector("mark")?.offsetTop ?? 0) - turn.clientHeight / 3;
  }
}, true);

document.addEventListener("submit", ({ target, submitter }) => {
  if (target.method !== "post") return;
  const place = {
    about: submitter?.dataset.about,
    stop: [...document.querySelectorAll(STOPS)].indexOf(target.closest(STOPS)),
    unfolded: [...document.querySelectorAll("main details[open][id]")].map((fold) => fold.id),
    path: location.pathname.replace(/\/$/, "/project"),
    top: scrollY,
  };
  sessionStorage.setItem("place", JSON.stringify(place));
});

document.addEventListener("click", ({ target }) => {
  const menu = document.querySelector(".menu[open]");
  if (menu && !menu.contains(target)) menu.open = false;
});

notice?.querySelector("a").addEventListener("click", (event) => {
  event.preventDefault();
  notice.remove();
});

// No key changes anything: a stray one must not make a rule.
document.addEventListener("keydown", (event) => {
  const menu = document.querySelector(".menu[open]");
  if (event.key === "Escape" && menu) {
    menu.open = false;
    menu.querySelector("summary").focus();
  } else if (event.key === "Escape") {
    notice?.remove();
  }
  const busy = event.ctrlKey || event.metaKey || event.target.matches("input, textarea, select");
  if (event.key !== "/" || busy) return;
  event.preventDefault();
  document.getElementById("query")?.select();
});

// The notice takes the focus where the form was, so Tab goes to Undo and then to the next line.
function returnTo(place) {
  const samePage = place.path === location.pathname;
  if (live) return focusButton(place.about);
  if (samePage) {
    for (const id of place.unfolded) document.getElementById(id)?.setAttribute("open", "");
    const next = place.stop < 0 ? [] : [...document.querySelectorAll(STOPS)].slice(place.stop);
    // Inside a closed fold, the notice and its Undo would not be seen.
    next.find((stop) => !stop.closest("details:not([open])"))?.prepend(notice);
    if (!location.hash) scrollTo(0, place.top);
  }
  notice.focus({ preventScroll: true });
}

// The daemon writes times in the zone that this cookie names.
function nameZone(written) {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const cookie = `zone=${encodeURIComponent(zone)}`;
  if (document.cookie.includes(cookie)) return;
  document.cookie = `${cookie}; SameSite=Strict`;
  if (document.cookie.includes(cookie) && !written.endsWith(zone)) location.reload();
}

const place = JSON.parse(sessionStorage.getItem("place"));
const zone = document.getElementById("zone");
sessionStorage.removeItem("place");
if (place && notice) returnTo(place);
if (zone) nameZone(zone.textContent);
if (live) setTimeout(keepLive, REFRESH_MS);
