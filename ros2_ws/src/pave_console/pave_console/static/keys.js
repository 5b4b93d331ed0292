// Which key does what. Keys are known by their place, so that Shift and the keyboard's language change nothing.

import { STEERING_KEYS } from "./steering.js";

const USUAL = {
  stop: "Space", arm: "1", home: "2", start: "3", success: "4", failure: "5", discard: "6", resume: "7", reset: "8",
  undo: "9", takeover: "Shift", blame: "Y", absolve: "N",
};
const TITLES = { blame: "Answer yes", absolve: "Answer no", takeover: "Take over" };
// The actions that can be possible at once: while disarmed, armed at rest, in an episode, and in each question.
const TOGETHER = [
  ["arm", "start", "discard"],
  ["arm", "start", "undo"],
  ["home", "start", "reset", "takeover", "discard"],
  ["home", "start", "reset", "takeover", "undo"],
  ["success", "failure", "discard", "resume", "takeover"],
  ["blame", "absolve", "takeover"],
  ["success", "failure", "absolve"],
];
const IN_TAKEOVER = ["success", "failure", "discard", "reset", "takeover"];
const ALWAYS_STOP = ["Space", "Escape"];
const STORED_AS = "pave-keys-1";

export const keyOf = (event) => (event.code || event.key).replace(/^(Key|Digit|Numpad)(?=.$)/, "").replace(/^Shift.*/, "Shift");

export const titleOf = (action) => TITLES[action] ?? action[0].toUpperCase() + action.slice(1).replaceAll("_", " ");

export class Keys {
  constructor() {
    try {
      const stored = JSON.parse(localStorage.getItem(STORED_AS)) ?? {};
      this.bound = Object.fromEntries(Object.keys(USUAL).map((action) => [action, String(stored[action] ?? USUAL[action])]));
    } catch {
      this.bound = { ...USUAL };
    }
  }

  // One pedal may serve several actions that are never possible at once.
  actionsOf(key) {
    if (ALWAYS_STOP.includes(key) || this.bound.stop === key) return ["stop"];
    return Object.keys(this.bound).filter((action) => this.bound[action] === key);
  }

  isRebound(key) {
    return this.actionsOf(key).some((action) => USUAL[action] !== key);
  }

  // For answers that a slip on a usual key or a pedal must not give.
  spare() {
    return [..."ABCDEFGHIJKLMOPQRSTUVWXZ"].filter((key) => !this.actionsOf(key).length);
  }

  // Each has the `actions` that cannot all work as they are bound, and `words` for the operator.
  conflicts() {
    return [...new Set(Object.values(this.bound))].flatMap((key) => this.#conflictOver(key) ?? []);
  }

  #conflictOver(key) {
    const sharing = Object.keys(this.bound).filter((action) => this.bound[action] === key);
    const meet = (one, other) =>
      [one, other].includes("stop") || TOGETHER.some((group) => group.includes(one) && group.includes(other));
    const actions = sharing.filter((one) => sharing.some((other) => other !== one && meet(one, other)));
    if (actions.length) {
      const first = ["stop", "takeover"].find((action) => actions.includes(action));
      const result = first ? `${titleOf(first)} comes first` : "it does nothing";
      return { actions, words: `${key} is ${actions.map(titleOf).join(" and ")}. When more than one is possible, ${result}.` };
    }
    const hidden = sharing.filter((action) => action === "stop" || IN_TAKEOVER.includes(action));
    if (!hidden.length || !STEERING_KEYS.includes(key)) return null;
    return { actions: hidden, words: `${key} is ${hidden.map(titleOf).join(" and ")}, and also steers the twin in a takeover.` };
  }

  // Returns whether it was bound. A key that stops is never given to another action.
  bind(action, key) {
    const free = action === "stop" || !this.actionsOf(key).includes("stop");
    if (free) this.#store({ ...this.bound, [action]: key });
    return free;
  }

  restore() {
    this.#store({ ...USUAL });
  }

  #store(bound) {
    this.bound = bound;
    localStorage.setItem(STORED_AS, JSON.stringify(bound));
  }
}
