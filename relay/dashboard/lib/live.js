// Keeps a part of the page up to date.

import { Problem } from "./api.js";
import { fill } from "./dom.js";
import { failure } from "./parts.js";

export const RETRY_MS = 2_000;

/** Waits for `ms`, and then until the tab is in view. */
export async function pause(ms) {
  await new Promise((resume) => setTimeout(resume, ms));
  while (document.hidden) {
    await new Promise((resume) => document.addEventListener("visibilitychange", resume, { once: true }));
  }
}

/**
 * Gives `show` what `load` resolves to, now and every `periodMs`, until `signal` aborts. Returns a function that loads
 * again at once, and drops the result of any load that is under way.
 */
export function poll(signal, periodMs, { load, show, fail }) {
  let latest = 0;
  async function refresh() {
    const turn = ++latest;
    const current = () => turn === latest && !signal.aborted;
    while (current()) {
      let wait = periodMs;
      try {
        const loaded = await load();
        if (current()) show(loaded);
      } catch (error) {
        if (!current()) return;
        if (error.passing) wait = RETRY_MS;
        fail?.(error);
        if (!(error instanceof Problem)) reportError(error);
      }
      await pause(wait);
    }
  }
  refresh();
  return () => void refresh();
}

/** While the relay is away, the last drawing stays. */
export function showFailure(target, error) {
  if (!error.passing || !target.hasChildNodes()) fill(target, failure(error));
}

/** Polls `draw`, and fills `target` with what it resolves to. */
export function keepDrawn(target, signal, draw, periodMs = 5_000) {
  const show = (drawing) => fill(target, drawing);
  return poll(signal, periodMs, { load: draw, show, fail: (error) => showFailure(target, error) });
}
