// Finds the session, and shows the view that the address names.

import { accessView } from "./views/access.js";
import { TABS, drawHeader } from "./header.js";
import { get, relay } from "./lib/api.js";
import { closeDialogs } from "./lib/dialog.js";
import { el, fill } from "./lib/dom.js";
import { setClock } from "./lib/format.js";
import { RETRY_MS, pause } from "./lib/live.js";
import { empty, failure } from "./lib/parts.js";
import * as route from "./lib/route.js";
import { writerOf } from "./lib/writer.js";
import { keepCounted } from "./needs/count.js";
import { isUnused, vaultsView } from "./views/vaults.js";

const main = document.getElementById("page");
let session;
let shown;

/**
 * A view fills `root` until `signal` aborts. It may return a function, which is then called instead of
 * starting afresh when only the query changes.
 */
function show() {
  if (!session) return;
  const { section, vault, tab } = route.current();
  const place = [section, vault, tab].join("/");
  if (shown?.place === place && shown.onQuery) return shown.onQuery();
  shown?.stop.abort();
  closeDialogs();

  const [title, view] = choose(section, vault, tab);
  const [root, stop] = [el("div.stack"), new AbortController()];
  document.title = [title, vault, "Hive"].filter(Boolean).join(" · ");
  drawHeader(session, { section, vault, tab });
  main.replaceChildren(el(vault ? "h1.unseen" : "h1", title), root);
  if (document.activeElement === document.body && shown) main.focus({ preventScroll: true });
  scrollTo(0, 0);
  if (vault && tab !== route.FIRST_TAB) keepCounted(vault, stop.signal);
  const writer = vault && writerOf(vault, session);
  shown = { place, stop, onQuery: view({ root, vault, session, writer, signal: stop.signal }) };
}

function choose(section, vault, tab) {
  if (section === "access" && session.rights === "admin") return ["Access", accessView];
  if (section === "vaults" && !vault) return ["Vaults", vaultsView];
  const nowhere = ({ root }) =>
    fill(root, empty("There is no such page", el("a", { href: "#/" }, "Go to your vaults")));
  return (section === "vaults" && TABS.get(tab)) || ["Not found", nowhere];
}

function showSignIn() {
  const title = session ? "Your session has ended" : "Sign in to Hive";
  session = undefined;
  shown?.stop.abort();
  closeDialogs();
  document.getElementById("top").replaceChildren();
  document.title = "Sign in · Hive";
  main.replaceChildren(
    el(
      "div.gate",
      el("img", { src: "icon.svg", alt: "", width: 44, height: 44 }),
      el("h1", title),
      el("p", "Either command prints a one-time link."),
      el("dl", el("dt", "On a workstation"), el("dd", el("code", "hive dashboard"))),
      el("dl", el("dt", "On the relay, as an admin"), el("dd", el("code", "hive-relay dashboard"))),
    ),
  );
}

/** A viewer with one vault in use has nothing to choose from. */
async function openOnlyVault() {
  const vaults = (await get("v1/vaults")).vaults.filter((vault) => !isUnused(vault));
  if (vaults.length === 1 && !location.hash) history.replaceState(null, "", route.toVault(vaults[0].name));
}

async function start() {
  while (!session) {
    try {
      if (!location.hash) await openOnlyVault();
      session = await get("v1/session");
    } catch (error) {
      if (main.querySelector(".gate")) return;
      fill(main, failure(error));
      await pause(RETRY_MS);
    }
  }
  setClock(session.now);
  show();
}

relay.addEventListener("signed-out", showSignIn, { once: true });
addEventListener("hashchange", show);
start();
