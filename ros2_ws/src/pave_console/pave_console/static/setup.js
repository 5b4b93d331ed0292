// The form that says what to collect. What is typed in it stays until the server has taken it, or it is cancelled.

import { byId, setText } from "./common.js";

const form = byId("setup");
const fields = form.elements;
let edited = false;
let sent = null;
let usual = null;

// `send` takes the settings, and returns whether they could be sent.
export function connect(send) {
  form.oninput = () => {
    edited = true;
    sent = null;
    showRoundHint();
  };
  fields.kind.onchange = () => {
    fields.round.value = usual[fields.kind.value].round;
    fields.target.value = usual[fields.kind.value].target;
    showRoundHint();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    const typed = Object.fromEntries(new FormData(form));
    const settings = { ...typed, round: Number(typed.round), target: Number(typed.target) };
    sent = send(settings) ? settings : null;
  };
  form.querySelector(".close").addEventListener("click", forget);
}

export function fill(state) {
  usual = state.usual;
  byId("group").hidden = state.steers;
  byId("twin-hint").hidden = !state.steers;
  fields.instruction.placeholder = state.steers ? "each layout's own" : "";
  if (!edited) {
    fields.task.replaceChildren(...state.tasks.map((task) => new Option(task, task)));
    for (const [name, value] of Object.entries(state.settings)) fields[name].value = value;
  }
  showRoundHint();
}

// Returns whether this state shows that the server has just taken the form.
export function wasTaken(state) {
  const taken = sent && state.settings && Object.entries(sent).every(([name, value]) => state.settings[name] === value);
  if (taken) forget();
  return Boolean(taken);
}

function forget() {
  edited = false;
  sent = null;
}

function showRoundHint() {
  const due = usual[fields.kind.value].round;
  const rule = fields.kind.value === "rollout" ? "Rollouts of this policy" : "Demonstrations";
  setText("round-hint", `${rule} are for round ${due}.`);
  byId("round-hint").className = Number(fields.round.value) === due ? "faint" : "flag";
}
