// The questions and forms. They cover only the cameras, so the stop button stays in reach.

import { byId, element, setText } from "./common.js";
import { titleOf } from "./keys.js";

export let open = "";
export let rebinding = "";

export function show(id) {
  for (const panel of document.querySelectorAll(".panel")) panel.hidden = panel.id !== id;
  open = id;
  rebinding = "";
}

// The buttons of the open question that a key presses.
export function answersTo(key) {
  return open ? [...byId(open).querySelectorAll("[data-key]")].filter((button) => button.dataset.key === key) : [];
}

export function askInvalid(reasons, keys, answer) {
  const spare = keys.spare();
  const choice = (reason, index) => {
    const button = element("button", { onclick: () => answer(reason) }, reason, element("kbd", {}, spare[index]));
    button.dataset.key = spare[index];
    return button;
  };
  byId("reasons").replaceChildren(...reasons.map(choice));
  show("invalid");
}

export function showKeys(keys, waitingFor = "") {
  rebinding = waitingFor;
  for (const button of document.querySelectorAll("[data-action]")) {
    const { action } = button.dataset;
    button.querySelector("kbd").textContent = (action === "takeover" ? "hold " : "") + keys.bound[action];
  }
  for (const button of document.querySelectorAll("[data-answer]")) {
    button.dataset.key = button.querySelector("kbd").textContent = keys.bound[button.dataset.answer];
  }
  const conflicts = keys.conflicts();
  const binding = ([action, key]) => {
    const inConflict = conflicts.some((conflict) => conflict.actions.includes(action));
    const className = action === waitingFor ? "primary" : inConflict ? "conflict" : "";
    const shownKey = element("kbd", {}, action === waitingFor ? "press" : key);
    return element("button", { onclick: () => showKeys(keys, action), className }, titleOf(action), shownKey);
  };
  byId("bindings").replaceChildren(...Object.entries(keys.bound).map(binding));
  byId("conflicts").replaceChildren(...conflicts.map((conflict) => element("li", {}, conflict.words)));
  setText("open-keys", conflicts.length ? "Keys: conflict" : "Keys");
  byId("open-keys").classList.toggle("conflict", conflicts.length > 0);
}
