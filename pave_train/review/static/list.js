// The list of episodes, with its filter and its search.

import { byId, element, setText } from "/shared/common.js";

const MAX_LISTED = 5000;
// A long list is drawn in parts, so that its top shows at once.
const ROWS_AT_ONCE = 100;

// The server sorts episodes into groups, by the definitions that the report counts with.
const inGroup = (name) => (row) => row.groups.includes(name);
const FILTERS = {
  all: { words: "All episodes", keeps: () => true },
  failure: { words: "Failures", keeps: inGroup("failure") },
  failed: { words: "Failed, or rescued", keeps: inGroup("failed") },
  unexplained: { words: "Failed, with no cause given", keeps: inGroup("unexplained") },
  rescued: { words: "With a takeover", keeps: inGroup("rescued") },
  disagrees: { words: "Critic disagrees", keeps: (row) => row.disagrees },
  stopped: { words: "With a stop", keeps: inGroup("stopped") },
  unknown: { words: "Outcome unknown", keeps: inGroup("unknown") },
  excluded: { words: "Excluded", keeps: inGroup("excluded") },
  predicted: { words: "Held out, with predictions", keeps: (row) => row.predicted },
  edited: { words: "Edited", keeps: (row) => row.edited },
};

export class EpisodeList {
  #rows;
  #unreadable;
  #listed = new Set();
  #items = new Map();
  #undrawn = [];
  #drawTimer = null;
  #currentId = null;

  // `onChoose` gets the id of an episode that is clicked.
  constructor({ episodes, unreadable }, onChoose) {
    this.#rows = episodes;
    this.#unreadable = unreadable;
    byId("filter").append(...Object.keys(FILTERS).map((name) => new Option("", name)));
    byId("filter").onchange = byId("search").oninput = () => this.#show();
    byId("episodes").onclick = (event) => {
      const link = event.target.closest("a");
      if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      onChoose(link.dataset.id);
    };
    this.#show();
  }

  // The episode that is open, as it is stored now.
  setCurrent(episode) {
    const before = this.#rows.find((row) => row.id === this.#currentId);
    const current = this.#rows.find((row) => row.id === episode.id);
    this.#currentId = episode.id;
    for (const name of Object.keys(current ?? {})) current[name] = episode[name] ?? current[name];
    for (const row of [before, current].filter(Boolean)) this.#items.get(row.id)?.replaceChildren(this.#link(row));
    const kept = current && this.#matcher()(current);
    if (kept && !this.#listed.has(current)) this.#show();
    if (!kept) this.#drop(current);
    this.#count();
    this.#draw(this.#undrawn.indexOf(current) + 1);
    this.#items.get(episode.id)?.scrollIntoView({ block: "nearest" });
  }

  // The id of the listed episode after this one, or before it if `by` is negative. This one need not be listed itself.
  neighbour(id, by) {
    const order = by > 0 ? this.#rows : this.#rows.toReversed();
    const later = order.slice(order.findIndex((row) => row.id === id) + 1);
    return later.find((row) => this.#listed.has(row))?.id;
  }

  // The id of the first listed episode, unless this one is listed.
  firstUnlessListed(id) {
    const listed = [...this.#listed];
    return listed.some((row) => row.id === id) ? undefined : listed[0]?.id;
  }

  turnFilter(by) {
    const filter = byId("filter");
    filter.selectedIndex = (filter.selectedIndex + by + filter.length) % filter.length;
    this.#show();
  }

  // The other rows stay where they are, so the list does not jump.
  #drop(row) {
    this.#listed.delete(row);
    this.#undrawn = this.#undrawn.filter((each) => each !== row);
    this.#items.get(row?.id)?.remove();
  }

  #matcher() {
    const { keeps } = FILTERS[byId("filter").value];
    const wanted = wordsOf(byId("search").value);
    return (row) => keeps(row) && (!wanted.length || hasAll(row, wanted));
  }

  #show() {
    const listed = this.#rows.filter(this.#matcher());
    this.#listed = new Set(listed);
    this.#undrawn = listed.slice(0, MAX_LISTED);
    byId("episodes").replaceChildren();
    this.#draw(ROWS_AT_ONCE);
    this.#count();
  }

  // Draws so many more rows now, and the others soon after.
  #draw(count) {
    clearTimeout(this.#drawTimer);
    for (const row of this.#undrawn.splice(0, count)) {
      if (!this.#items.has(row.id)) this.#items.set(row.id, element("li", {}, this.#link(row)));
      byId("episodes").append(this.#items.get(row.id));
    }
    if (this.#undrawn.length) this.#drawTimer = setTimeout(() => this.#draw(ROWS_AT_ONCE), 20);
  }

  #count() {
    for (const option of byId("filter").options) {
      const { words, keeps } = FILTERS[option.value];
      option.text = `${words} (${this.#rows.filter(keeps).length})`;
    }
    const cut = this.#listed.size > MAX_LISTED ? `; the first ${MAX_LISTED} are listed` : "";
    setText("listed", [`${this.#listed.size} of ${this.#rows.length} episodes${cut}`, ...this.#unreadable].join(". "));
  }

  #link(row) {
    const current = row.id === this.#currentId;
    const link = element(
      "a",
      // The arrows move through the list, so Tab stops in it only once.
      { href: `#${encodeURIComponent(row.id)}`, ariaCurrent: String(current), tabIndex: current ? 0 : -1 },
      element("span", {}, `Round ${row.round} ${row.kind}: `, element("b", { className: row.outcome }, row.outcome)),
      element("small", {}, [row.id.slice(0, 8), ...tags(row)].join(" · ")),
    );
    link.dataset.id = row.id;
    return link;
  }
}

function tags(row) {
  const marks = {
    takeover: row.rescued,
    stop: row.stopped,
    spill: row.spilled,
    "critic disagrees": row.disagrees,
    edited: row.edited,
    "held out": row.predicted,
  };
  return [...row.causes.slice(0, 1), ...Object.keys(marks).filter((name) => marks[name])];
}

// The punctuation of a row does not count. "Round 1" is one word, or it would find every id with a 1 in it.
function wordsOf(text) {
  const words = text.toLowerCase().split(/[\s:,·]+/).join(" ");
  return words.match(/\bround \d+\b|\S+/g) ?? [];
}

function hasAll(row, wanted) {
  const fields = ["round", row.id, row.bag, row.kind, row.task, row.instruction, row.outcome, row.reason, ...row.causes, ...tags(row)];
  const text = fields.join(" ").toLowerCase();
  return wanted.every((word) => (word.startsWith("round ") ? word === `round ${row.round}` : text.includes(word)));
}
