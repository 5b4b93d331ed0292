// Puts the server's state on the page.

import { CameraView, byId, element, setText, sleep } from "./common.js";

const FRAME_MS = 80;
const PICTURE_TIMEOUT_MS = 1000;
const RECONNECTING = "Check the network, and that the console is running. This page reconnects by itself.";
const NEW_TOKEN = "The console has a new token. Open the link that it printed when it started.";
let views = [];
let working = {};

export const isStill = (state) => !state || ["disarmed", "armed", "stopped"].includes(state.tone);

// The form covers the cameras, so it opens only while the robot is known to be at rest.
export function objectionToSetUp(state) {
  if (state.tone === "lost") return "the controller is not heard";
  return state.used === null && isStill(state) ? "" : "end the episode or the motion first";
}

export function showState(state) {
  const { progress } = state;
  const running = state.used !== null;
  showBanner(state.tone, state.headline, state.detail);
  document.body.classList.remove("out-of-contact");
  setText("robot", state.robot);
  setText("mode", state.mode);
  setText("title", progress.title);
  setText("count", progress.done > progress.target ? `${progress.done} done` : `${progress.done} of ${progress.target}`);
  setText("note", progress.note);
  setText("instruction", progress.instruction);
  setText("advice", state.advice);
  setText("warning", progress.warning);
  setText("last", state.last);
  for (const [id, words] of Object.entries(state.questions)) setText(id, words);
  setText("coaching", state.coaching);
  Object.assign(byId("bar"), { max: progress.target, value: progress.done });
  byId("used").hidden = !running;
  byId("used").style.width = `${100 * state.used}%`;

  setText("seat", state.commands ? "You command" : state.holder ? `${state.holder} commands` : "Nobody commands");
  byId("take").hidden = byId("name").hidden = state.commands || !state.may_take;
  byId("give-up").hidden = !state.commands;
  dim(byId("give-up"), state.armed);
  byId("open-setup").hidden = !state.commands || !state.settings;
  dim(byId("open-setup"), Boolean(objectionToSetUp(state)));
  byId("steering").hidden = !state.steers;
  byId("no-steering").hidden = state.steers;
  setText("discard-words", state.invalid_if ? "Invalid" : "Discard");
  setText("reset-words", state.armed ? "Disarm" : "Reset");
  setText("takeover-words", state.jog ? "Jog" : "Take over");
  enable(state.enabled);
  showHealth(state);
  showCameras(state.cameras);
}

export function showLost(commanded) {
  const robot = commanded ? "An armed robot stops by itself." : "This page cannot stop the robot.";
  showBanner("lost", "Contact lost", `${robot} If it moves, use the e-stop.`);
  document.body.classList.add("out-of-contact");
  for (const id of ["take", "name", "give-up", "open-setup", "used"]) byId(id).hidden = true;
  for (const id of ["seat", "coaching", "warning", "last"]) setText(id, "");
  adviseOnLoss();
  enable([]);
  working = {};
  for (const view of views) view.show(null);
}

// A socket does not say why it was refused, so a plain request finds out whether the token has changed.
async function adviseOnLoss() {
  if (byId("advice").textContent !== NEW_TOKEN) setText("advice", RECONNECTING);
  const response = await fetch("/camera?name=", { signal: AbortSignal.timeout(PICTURE_TIMEOUT_MS) }).catch(() => null);
  if (document.body.classList.contains("out-of-contact")) setText("advice", response?.status === 401 ? NEW_TOKEN : RECONNECTING);
}

function showBanner(tone, headline, detail) {
  document.body.dataset.tone = tone;
  document.title = `${headline} · PAVE`;
  setText("headline", headline);
  setText("detail", detail);
}

function enable(actions) {
  for (const button of document.querySelectorAll("nav button")) dim(button, !actions.includes(button.dataset.action));
}

// A button that is truly disabled hears no press, and so could not say why it does nothing.
function dim(button, dimmed) {
  button.setAttribute("aria-disabled", dimmed);
}

let healthShown = { at: -Infinity, faults: "" };

// Figures that changed at every state could not be read, but a fault shows at once.
function showHealth({ health, figures }) {
  const faults = JSON.stringify(health.map((each) => each.fault));
  if (faults === healthShown.faults && performance.now() - healthShown.at < 500) return;
  healthShown = { at: performance.now(), faults };
  const chip = ({ name, fault, age_ms }) =>
    fault
      ? element("li", { className: "bad" }, `${name}: ${fault}`)
      : element("li", {}, name, element("span", {}, age_ms === null ? "" : `${age_ms.toFixed(0)} ms`));
  byId("health").replaceChildren(...health.map(chip));
  for (const [id, { value, note, bad }] of Object.entries(figures)) {
    byId(id).classList.toggle("bad", bad);
    byId(id).children[0].textContent = value;
    byId(id).children[1].textContent = note;
  }
}

function showCameras(cameras) {
  working = cameras;
  const names = Object.keys(cameras);
  if (String(names) !== String(views.map((view) => view.name))) {
    views = names.map((name) => new CameraView(name));
    byId("cameras").replaceChildren(...views.map((view) => view.figure));
    views.forEach(play);
  }
  for (const view of views) if (!working[view.name]) view.show(null);
}

// The next picture is asked for only when the last has come, so a slow link shows fewer, and never older ones.
async function play(view) {
  const url = `/camera?${new URLSearchParams({ name: view.name })}`;
  while (views.includes(view)) {
    const pause = sleep(FRAME_MS);
    const picture = working[view.name] && !document.hidden ? await view.fetch(url, PICTURE_TIMEOUT_MS) : null;
    view.show(working[view.name] ? picture : null);
    await pause;
  }
}
