// The operator's page: from keys and buttons to messages, and from states to words and sounds.

import { byId, setText } from "./common.js";
import { Keys, keyOf, titleOf } from "./keys.js";
import { Link } from "./link.js";
import { Notices } from "./notices.js";
import * as panels from "./panels.js";
import * as setup from "./setup.js";
import { isStill, objectionToSetUp, showLost, showState } from "./show.js";
import { Sounds } from "./sounds.js";
import { Steering } from "./steering.js";

const BEAT_MS = 33;
const DOUBLE_PRESS_MS = 700;
// After contact has come back, the server may take this long to miss the old connection.
const RECLAIM_MS = 5000;
const NO_CONTACT = "there is no contact with the console";
const TUNES = { success: "success", failure: "failure", rescue: "failure", "safety stop": "failure" };

const keys = new Keys();
const sounds = new Sounds();
const steering = new Steering();
const notices = new Notices(() => sounds.play("refused"));
const link = new Link(onState, onLost);
let state = null;
let commanded = false;
let reclaimUntil = 0;
let lastPress = { what: "", at: 0 };
// The last command, and how many this connection has carried. The server says how many it has heard.
let sent = { action: "", count: 0 };
// The episode that the open question names.
let askedAbout = "";

function onState(next) {
  const before = state;
  state = next;
  showState(state);
  notices.follow(state);
  if (before) soundChange(before, state);
  else if (commanded) reclaimUntil = performance.now() + RECLAIM_MS;
  if (!state.holder && performance.now() < reclaimUntil) takeCommand();
  commanded = state.commands;
  setText("sound", sounds.muted ? "Sound off" : sounds.locked ? "Tap for sound" : "Sound on");
  reviewPanel(before);
  if (!state.enabled.includes("takeover")) steering.hold(false);
}

function onLost() {
  if (state) sounds.play("lost");
  if (state && state.commands_heard < sent.count) {
    notices.say(`Contact was lost just after ${labelOf(sent.action)} was pressed, so it may not have arrived.`);
  }
  sent = { action: "", count: 0 };
  state = null;
  steering.hold(false);
  notices.follow(null);
  if (!["setup", "keys"].includes(panels.open)) panels.show("");
  showLost(commanded);
}

// Closes a panel that has been answered, or whose time is over.
function reviewPanel(before) {
  const setOff = isStill(before) && !isStill(state) && state.armed;
  if (setup.wasTaken(state) && panels.open === "setup") panels.show("");
  else if (panels.open === "keys" && setOff) panels.show("");
  else if (panels.open === "setup" && setOff) closePanel("Set up was closed because the robot moves. It keeps what you typed.");
  else if (panels.open === "blame" && !(state.commands && state.asks_blame)) panels.show("");
  else if (["discard", "invalid", "undo"].includes(panels.open)) {
    const other = state.episode === askedAbout ? "" : "another episode has begun";
    const objection = other || state.objections[panels.open === "undo" ? "undo" : "discard"];
    if (objection) closePanel(`The question was dropped: ${objection}.`);
  }
}

function closePanel(why) {
  panels.show("");
  notices.say(why);
}

function soundChange(before, now) {
  const ended = now.outcome && String([now.episode, now.outcome]) !== String([before.episode, before.outcome]);
  if (now.tone !== before.tone && ["stopped", "lost"].includes(now.tone)) sounds.play(now.tone);
  else if (ended) sounds.play(TUNES[now.outcome] ?? "ended");
  else if (now.tone !== before.tone && !(now.tone === "armed" && before.tone !== "disarmed" && now.outcome)) sounds.play(now.tone);
}

function beat() {
  link.sendTimed({ type: "beat", hidden: document.hidden, ...steering.read() });
}

function command(action, text = "", episode = "") {
  if (!link.sendTimed({ type: "command", action, text, episode })) return refuse(action, NO_CONTACT);
  sent = { action, count: sent.count + 1 };
}

function takeCommand() {
  reclaimUntil = 0;
  beat();
  command("take_command", byId("name").value);
  navigator.wakeLock?.request().catch(() => {}); // A tablet that sleeps would stop the robot.
}

function hold(held) {
  if (held) notices.clear();
  steering.hold(held);
  beat();
}

function stop() {
  if (!link.send({ type: "stop" })) notices.say("The stop could not be sent. Use the e-stop.");
}

// The words on an action's button, which differ with the state: Discard is Invalid in an evaluation.
function labelOf(action) {
  return document.querySelector(`nav [data-action=${action}] span`)?.textContent ?? titleOf(action);
}

function objectionTo(action) {
  return state ? (state.objections[action] ?? "no question is open") : NO_CONTACT;
}

function refusal(action, objection) {
  return `${labelOf(action)} is not possible: ${objection}.`;
}

function refuse(action, objection) {
  notices.say(refusal(action, objection));
}

// A second press of one key or button may find another meaning waiting, such as Start after Success.
function unlessDouble(what, work) {
  const double = lastPress.what === what && performance.now() - lastPress.at < DOUBLE_PRESS_MS;
  lastPress = { what, at: performance.now() };
  if (double) notices.say(`A second press within ${DOUBLE_PRESS_MS / 1000} s does nothing.`);
  else work();
}

function act(action) {
  notices.clear();
  if (action === "discard" || action === "undo") askedAbout = state.episode;
  if (action === "reset" && state.asks_blame) panels.show("blame");
  else if (action === "discard" && state.invalid_if) panels.askInvalid(state.invalid_if, keys, (why) => answer("discard", why));
  else if (action === "discard" || (action === "undo" && state.undo_needs_outcome)) panels.show(action);
  else command(action, "", action === "undo" ? askedAbout : "");
}

function answer(action, text) {
  notices.clear();
  command(action, text, action === "reset" ? "" : askedAbout);
  panels.show("");
}

function onKeyDown(event) {
  const key = keyOf(event);
  const actions = keys.actionsOf(key);
  const inField = event.target.matches?.("input, select") && isStill(state);
  const typed = inField && event.target.type === "text" && event.key.length === 1;
  sounds.unlock();
  if (actions.includes("stop") ? typed : inField) return;
  if (panels.rebinding) {
    if (/^(Control|Alt|Meta)/.test(key)) return; // A pedal may send one of these before its key.
    if (!keys.bind(panels.rebinding, key)) notices.say(`${key} stops the robot, so it can do nothing else.`);
    panels.showKeys(keys);
    if (!actions.includes("stop")) return event.preventDefault();
  }
  if (actions.includes("stop")) {
    event.preventDefault();
    return stop();
  }
  const shortcut = (event.ctrlKey || event.altKey || event.metaKey) && !keys.isRebound(key);
  if (event.repeat || shortcut || !(actions.length || steering.held || panels.answersTo(key).length)) return;
  if (panels.open === "setup" || (panels.open === "keys" && isStill(state))) {
    // Shift also goes with Tab.
    if (key !== "Shift") notices.say(`Keys do nothing until ${panels.open === "setup" ? "Set up" : "Keys"} is closed.`);
    return;
  }
  event.preventDefault();
  if (steering.press(key)) beat();
  else press(key, actions);
}

// A takeover comes before all else, because it ends the policy's motion. Then come the open question's answers.
function press(key, actions) {
  const possible = actions.filter((action) => !objectionTo(action));
  const answers = panels.answersTo(key);
  if (possible.includes("takeover")) hold(true);
  else if (answers.length > 1) notices.say(`${key} gives two answers, so it gave none. Change it under Keys.`);
  else if (answers.length) unlessDouble(key, () => answers[0].click());
  else if (possible.length > 1) notices.say(`${key} is ${possible.map(labelOf).join(" and ")}, so it did nothing. Change it under Keys.`);
  else if (possible.length) unlessDouble(key, () => act(possible[0]));
  else if (actions.length) notices.say(actions.map((action) => refusal(action, objectionTo(action))).join(" "));
}

function onKeyUp(event) {
  const key = keyOf(event);
  steering.release(key);
  if (key === keys.bound.takeover) hold(false);
}

for (const button of document.querySelectorAll("[data-action]")) {
  const { action } = button.dataset;
  if (action === "stop") {
    button.onpointerdown = button.onclick = stop;
  } else if (action === "takeover") {
    button.onpointerdown = (event) => {
      button.setPointerCapture(event.pointerId);
      if (objectionTo(action)) refuse(action, objectionTo(action));
      else hold(true);
    };
    button.onpointerup = button.onpointercancel = () => hold(false);
    button.oncontextmenu = (event) => event.preventDefault();
  } else {
    button.onclick = () => {
      if (objectionTo(action)) refuse(action, objectionTo(action));
      else unlessDouble(action, () => act(action));
    };
  }
}
for (const button of document.querySelectorAll("[data-sends]")) {
  button.onclick = () => answer(button.dataset.sends, button.value);
}
for (const button of document.querySelectorAll(".close")) button.onclick = () => panels.show("");
byId("name").value = localStorage.getItem("pave-name") ?? "";
byId("take").onclick = () => {
  localStorage.setItem("pave-name", byId("name").value);
  notices.clear();
  takeCommand();
};
byId("give-up").onclick = () => command("give_up_command");
byId("open-setup").onclick = () => {
  if (objectionToSetUp(state)) return refuse("set_up", objectionToSetUp(state));
  setup.fill(state);
  panels.show("setup");
};
setup.connect((settings) => {
  notices.clear();
  const delivered = link.send({ type: "configure", settings });
  if (!delivered) refuse("set_up", NO_CONTACT);
  return delivered;
});
byId("open-keys").onclick = () => {
  panels.show("keys");
  panels.showKeys(keys);
};
byId("usual-keys").onclick = () => {
  keys.restore();
  panels.showKeys(keys);
};
byId("sound").onclick = () => {
  sounds.muted = byId("sound").textContent === "Sound on";
};

addEventListener("keydown", onKeyDown);
addEventListener("keyup", onKeyUp);
addEventListener("blur", () => hold(false));
addEventListener("click", (event) => {
  sounds.unlock();
  // A pedal that sends Enter must not press whichever button was last clicked.
  event.target.closest?.("button")?.blur();
});
document.addEventListener("visibilitychange", () => hold(false));
panels.showKeys(keys);
setInterval(beat, BEAT_MS);
