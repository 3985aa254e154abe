// Groups entries into conversations, and filters them.

// The field of a step's data that names what it is a step of.
const PARENT_FIELDS = new Map([
  ["handoff", "handoff"],
  ["run", "run"],
  ["hive:task", "task"],
]);

/** The id of the entry that this one answers or continues. */
export function parentOf(entry) {
  const continued = PARENT_FIELDS.has(entry.kind) && entry.data?.[PARENT_FIELDS.get(entry.kind)];
  return entry.reply_to ?? (typeof continued === "string" ? continued : undefined);
}

/** Each thread is its entries in order. The thread with the newest entry comes first. */
export function threadsOf(entries) {
  // Only an earlier entry can be a parent, so entries that name each other cannot form a loop.
  const threadOf = new Map();
  for (const entry of entries) {
    const parent = parentOf(entry);
    const thread = threadOf.get(parent) ?? [];
    thread.push(entry);
    threadOf.set(entry.id, thread);
    if (parent) threadOf.set(parent, thread);
  }
  return [...new Set(threadOf.values())].sort((a, b) => b.at(-1).seq - a.at(-1).seq);
}

export function authorOf(entry) {
  return `@${entry.machine}/${entry.worker}`;
}

/** The test that the address's `q`, `kind` and `machine` ask for. */
export function filterOf(query) {
  const words = (query.get("q") ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const same = (entry, field) => !query.get(field) || entry[field] === query.get(field);
  const mentions = (entry) => {
    const text = [authorOf(entry), entry.role, entry.to, entry.category, entry.id, entry.body].join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  };
  return (entry) => same(entry, "kind") && same(entry, "machine") && (!words.length || mentions(entry));
}
