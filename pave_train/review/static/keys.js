// Which key means which command, wherever the focus is, and the list of them on the page.

import { byId, element } from "/shared/common.js";

// Keys that have no meaning in a field of one line, and so are commands there too.
const NEVER_TYPED = new Set(["ArrowUp", "ArrowDown", "Enter", "Escape"]);
const TYPED_IN_A_NUMBER = /^([0-9]|ArrowLeft|ArrowRight)$/;
const KEY_NAMES = { " ": "Space", ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓" };

// Each of `groups` has `keys`, a function by key, and for the list `words` and, if the keys are many, a `label`.
// `run` gets the chosen function and the event.
export function bindKeys(groups, run) {
  const commands = new Map(groups.flatMap((group) => Object.entries(group.keys)));
  // A click leaves the focus on a control too, but only someone who came by Tab means Enter for that control.
  let tabbedTo = null;
  let lastKey = "";
  addEventListener("pointerdown", () => (lastKey = tabbedTo = null));
  addEventListener("focusin", (event) => (tabbedTo = lastKey === "Tab" ? event.target : null));
  addEventListener("keydown", (event) => {
    lastKey = event.key;
    const key = keyOf(event, commands);
    if (key === null || isTyped(event, key)) return;
    event.preventDefault();
    const plainEnter = key === "Enter" && !event.altKey && !event.shiftKey;
    if (plainEnter && event.target === tabbedTo && !isField(event.target)) operate(event.target);
    else run(commands.get(key), event);
  });
  byId("key-list").replaceChildren(...groups.flatMap(listed));
}

export const isField = (target) => target.matches("input:not([type=checkbox])");

function keyOf(event, commands) {
  if (event.metaKey || event.isComposing) return null;
  // Windows reports AltGr, by which many layouts type the brackets, as Ctrl with Alt.
  if (event.ctrlKey && !event.getModifierState("AltGraph")) return null;
  // These two go through the browser's history.
  if (event.altKey && ["ArrowLeft", "ArrowRight"].includes(event.key)) return null;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  if (commands.has(key)) return key;
  // On a Mac, Alt turns a letter into another character.
  const engraved = /^(?:Key|Digit)(.)$/.exec(event.code)?.[1].toLowerCase();
  return event.altKey && !event.ctrlKey && commands.has(engraved) ? engraved : null;
}

function isTyped(event, key) {
  const withAlt = event.altKey && !event.ctrlKey;
  if (!isField(event.target) || withAlt || NEVER_TYPED.has(key)) return false;
  return event.target.type !== "number" || TYPED_IN_A_NUMBER.test(key);
}

function operate(control) {
  if (control.matches("select")) control.showPicker();
  else control.click();
}

function listed({ keys, label, words }) {
  if (!words) return [];
  const names = label ? [label] : Object.keys(keys).map((key) => KEY_NAMES[key] ?? (key.length === 1 ? key.toUpperCase() : key));
  return [element("dt", {}, ...names.map((name) => element("kbd", {}, name))), element("dd", {}, words)];
}
