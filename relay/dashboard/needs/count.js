// @ts-check
// The number beside "Needs you" in the navigation.

import { el, fill } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { poll } from "../lib/live.js";
import { gatherNeeds } from "./gather.js";

const element = el("span.count");
let countedVault;

/** It keeps its number from one tab of a vault to the next. */
export function countElement(vault) {
  if (vault !== countedVault) showCount(0);
  countedVault = vault;
  return element;
}

export function showCount(count) {
  fill(element, count > 0 && number(count));
}

/** For the tabs that do not gather it themselves. They report a failure through their own requests. */
export function keepCounted(vault, signal) {
  poll(signal, 5_000, { load: () => gatherNeeds(vault, signal), show: ({ count }) => showCount(count) });
}
