// Numbers and times, in the viewer's locale and zone.

import { el } from "./dom.js";

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;
export const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

let skew = 0;

/** Ages are measured on the relay's clock, since the viewer's may be wrong. */
export function setClock(relayTime) {
  skew = Date.parse(relayTime) - Date.now();
}

export function now() {
  return Date.now() + skew;
}

function formatter(options) {
  const format = new Intl.DateTimeFormat(undefined, options);
  return (time) => format.format(new Date(time));
}

export const clock = formatter({ hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
export const day = formatter({ weekday: "short", day: "numeric", month: "short" });
export const exact = formatter({ dateStyle: "medium", timeStyle: "long", hourCycle: "h23" });

export function span(start, hours = 1) {
  const end = new Date(start).getTime() + hours * HOUR;
  return `${day(start)}, ${clock(start)}–${hours < 24 ? "" : `${day(end)}, `}${clock(end)}`;
}

const numbers = [0, 1, 2].map((digits) => new Intl.NumberFormat(undefined, { maximumFractionDigits: digits }));

export function number(value, digits = 0) {
  return numbers[digits].format(value);
}

export function counted(count, one, many = `${one}s`) {
  return `${number(count)} ${count === 1 ? one : many}`;
}

export function bytes(size) {
  if (size < 1024) return counted(size, "byte");
  return size < 1024 ** 2 ? `${number(size / 1024, 1)} KiB` : `${number(size / 1024 ** 2, 1)} MiB`;
}

function relative(time) {
  const ahead = new Date(time) - now();
  const distance = Math.abs(ahead);
  if (distance < MINUTE) return ahead > 5_000 ? "in under a minute" : "just now";
  const [unit, name] = distance < HOUR ? [MINUTE, "min"] : distance < 2 * DAY ? [HOUR, "h"] : [DAY, "days"];
  const amount = `${Math.round(distance / unit)} ${name}`;
  return ahead > 0 ? `in ${amount}` : `${amount} ago`;
}

/** `5 min ago` or `in 2 h`. */
export function when(time) {
  return el("time", { datetime: time, title: exact(time) }, relative(time));
}

setInterval(() => {
  for (const time of document.querySelectorAll("time")) {
    const text = relative(time.dateTime);
    if (time.textContent !== text) time.textContent = text;
  }
}, 10_000);
