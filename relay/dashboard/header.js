// The bar at the top: where you are, who you are, and whether the relay answers.

import { frictionView } from "./friction/view.js";
import { call, relay } from "./lib/api.js";
import { el } from "./lib/dom.js";
import { exact } from "./lib/format.js";
import { select } from "./lib/parts.js";
import { FIRST_TAB, toVault } from "./lib/route.js";
import { logView } from "./log/view.js";
import { countElement } from "./needs/count.js";
import { needsView } from "./needs/view.js";
import { radarView } from "./radar/view.js";
import { tasksView } from "./tasks/view.js";
import { notesView } from "./views/notes.js";
import { runsView } from "./views/runs.js";
import { workView } from "./views/work.js";
import { workersView } from "./views/workers.js";

export const TABS = new Map([
  [FIRST_TAB, ["Needs you", needsView]],
  ["workers", ["Workers", workersView]],
  ["tasks", ["Tasks", tasksView]],
  ["radar", ["Radar", radarView]],
  ["log", ["Log", logView]],
  ["leases", ["Leases & handoffs", workView]],
  ["notes", ["Notes", notesView]],
  ["runs", ["Runs", runsView]],
  ["friction", ["Friction", frictionView]],
]);

const THEMES = [
  ["auto", "Auto"],
  ["light", "Light"],
  ["dark", "Dark"],
];
const root = document.documentElement;
root.dataset.theme = localStorage.getItem("hive.theme") ?? "auto";

const status = el("span.status", { role: "status" });

function setStatus(text, tone) {
  if (status.textContent !== text) status.textContent = text;
  status.dataset.tone = tone;
}

setStatus("Live", "good");
relay.addEventListener("reachable", () => setStatus("Live", "good"));
relay.addEventListener("unreachable", () => setStatus("Reconnecting…", "warn"));

function chooseTheme(event) {
  root.dataset.theme = event.target.value;
  localStorage.setItem("hive.theme", event.target.value);
}

async function signOut() {
  // If this fails the session goes on, and the status says that the relay is away.
  await call("POST", "sign-out").then(() => relay.dispatchEvent(new Event("signed-out")), console.warn);
}

function tabs(session, { section, vault, tab }) {
  const link = (href, label, here) => el("a", { href, "aria-current": here && "page" }, label);
  const labelOf = (key, title) => [title, key === FIRST_TAB && [" ", countElement(vault)]];
  if (vault) return [...TABS].map(([key, [title]]) => link(toVault(vault, key), labelOf(key, title), key === tab));
  return [
    link("#/", "Vaults", section === "vaults"),
    session.rights === "admin" && link("#/access", "Access", section === "access"),
  ];
}

export function drawHeader(session, place) {
  const who = session.machine ? `@${session.machine}` : session.rights === "admin" ? "Admin" : "Read only";
  const top = document.getElementById("top");
  top.replaceChildren(
    el("button.skip", { onclick: () => document.getElementById("page").focus() }, "Skip to content"),
    el(
      "div.bar",
      el("a.brand", { href: "#/" }, el("img", { src: "icon.svg", alt: "", width: 24, height: 24 }), "Hive"),
      place.vault && el("span.crumb", place.vault),
      status,
      el(
        "div.account",
        el("span.who", { title: `Signed in until ${exact(session.expires_at)}` }, who),
        select({ "aria-label": "Theme", onchange: chooseTheme }, THEMES, root.dataset.theme),
        el("button", { onclick: signOut }, "Sign out"),
      ),
    ),
    el("nav.tabs", { "aria-label": "Sections" }, tabs(session, place)),
  );
  top.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
}
