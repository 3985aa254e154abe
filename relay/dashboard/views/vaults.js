// Every vault at a glance.

import { hoursOf } from "../friction/hours.js";
import { trend } from "../friction/insight.js";
import { sparkline } from "../friction/bars.js";
import { get, inVault } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { counted, number, span, when } from "../lib/format.js";
import { keepDrawn } from "../lib/live.js";
import { badge, empty, muted, noMachines } from "../lib/parts.js";
import { changed, current, toVault } from "../lib/route.js";
import { gatherNeeds } from "../needs/gather.js";
import { isSilent } from "./workers.js";

// Each card takes seven or eight requests.
const CARDS_PER_PAGE = 24;
const WINDOW = { since: "7d" };

export function vaultsView({ root, session, signal }) {
  async function draw() {
    const { vaults } = await get("v1/vaults", {}, signal);
    if (!vaults.length) return noVaults(session);
    vaults.sort((a, b) => isUnused(a) - isUnused(b));
    const most = Number(current().query.get("show")) || CARDS_PER_PAGE;
    const cards = await Promise.all(vaults.slice(0, most).map((vault) => vaultCard(vault, signal)));
    cards.sort((a, b) => b.isNeeded - a.isNeeded);
    return [
      el(
        "div.cards",
        cards.map(({ element }) => element),
      ),
      vaults.length > most && el("a.button", { href: changed({ show: most + CARDS_PER_PAGE }) }, "Show more vaults"),
    ];
  }
  return keepDrawn(root, signal, draw, 30_000);
}

function noVaults(session) {
  return session.rights === "admin"
    ? empty("No vaults yet", [
        "A vault begins with an invite. ",
        el("a", { href: "#/access" }, "Create the first one"),
        ".",
      ])
    : empty("This machine is in no vault", "Ask the relay’s operator for an invite, then run:", "hive join URL CODE");
}

export function isUnused(vault) {
  return !vault.machines.length && !vault.head;
}

async function vaultCard(vault, signal) {
  const lastEntry = vault.last_entry_at ? ["last entry ", when(vault.last_entry_at)] : "no entries yet";
  const [needs, figures] = isUnused(vault)
    ? [undefined, noMachines(vault.name)]
    : await Promise.all([gatherNeeds(vault.name, signal), week(vault, signal)]);
  const isNeeded = needs?.count > 0;
  const element = el(
    "a.card.vault",
    { href: toVault(vault.name), "data-key": vault.name },
    el(
      "header",
      el("div.row", el("h2", vault.name), isNeeded && el("span.count", `Needs you: ${number(needs.count)}`)),
      muted(lastEntry),
    ),
    figures,
  );
  return { element, isNeeded };
}

async function week(vault, signal) {
  const read = (rest, query) => get(inVault(vault.name, rest), query, signal);
  const [summary, table, roster] = await Promise.all([
    read("friction/summary", WINDOW),
    read("friction", WINDOW),
    read("workers"),
  ]);
  const [unusual] = summary.unusual_hours;
  const silent = roster.machines.filter(isSilent).length;
  const live = roster.workers.filter((worker) => worker.live).length;
  const rate = summary.score.per_agent_hour;
  const figure = (value, label) => el("div", el("strong", value), muted(label));
  return [
    el(
      "div.figures",
      figure(rate === null ? "–" : [number(rate, 2), trend(summary.score.rate_percent)], "signals per agent-hour"),
      figure(number(live), live === 1 ? "worker" : "workers"),
      figure(number(roster.machines.length), roster.machines.length === 1 ? "machine" : "machines"),
    ),
    sparkline(hoursOf(table, summary, roster.machines)),
    el(
      "div.row",
      muted(`${counted(summary.total, "signal")} in 7 days`),
      unusual && badge(`Unusual: ${span(unusual.start)}`, "bad"),
      silent > 0 && badge(`${counted(silent, "machine")} silent`, "warn"),
    ),
  ];
}
