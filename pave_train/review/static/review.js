// The review page: opening episodes, saving and undoing edits, and the keys for all that.
// Whatever the user asks for goes through one queue, so it reaches the episode that it was meant for.

import { byId, setText, sleep } from "/shared/common.js";
import { EditForm } from "./form.js";
import { newestUndoable, showHistory } from "./history.js";
import { bindKeys } from "./keys.js";
import { EpisodeList } from "./list.js";
import { fetchEpisode, fetchList, lastEditNumber, NoContact, sendEdit, TaskQueue } from "./requests.js";
import { Viewer } from "./viewer.js";

const RETRY_MS = 2000;

const dataset = await fetchListPatiently();
const queue = new TaskQueue(sayDropped);
const list = new EpisodeList(dataset, (id) => request(() => open(id)));
const form = new EditForm(dataset.causes, showUnsaved);
const viewer = new Viewer(dataset.cameras);
const { player } = viewer;
let episode = null;
// Where the arrows go on from: the open episode, or one that the server has just refused to open.
let place = null;

async function fetchListPatiently() {
  for (;;) {
    try {
      return await fetchList();
    } catch (error) {
      setText("message", `${error.message} The page keeps trying.`);
      await sleep(RETRY_MS);
    }
  }
}

function say(words, tone = "good") {
  setText("saved", words);
  byId("saved").className = tone;
}

// A task returns this when it cannot be done, which drops the tasks that wait behind it. The words go at the next press.
function refuse(words) {
  setText("ignored", words);
  return false;
}

function sayDropped(count) {
  const presses = count === 1 ? "The press after that was" : `The ${count} presses after that were`;
  setText("ignored", `${byId("ignored").textContent} ${presses} not carried out.`.trim());
}

function showUnsaved() {
  const unsaved = form.unsaved();
  setText("pending", unsaved && `To be saved: ${unsaved}.`);
  if (unsaved && byId("saved").className === "good") say("");
  viewer.timeline.trim(Number(form.fields.first.value), Number(form.fields.last.value || Infinity));
}

function showEpisode(next, keepChanges = false) {
  episode = next;
  place = next.id;
  byId("episode").hidden = byId("saving").hidden = false;
  setText("message", "");
  viewer.show(episode);
  form.fill(episode, keepChanges);
  showHistory(episode, (number, done) => request(onEpisode(episode.id, () => undo(number, done))));
  list.setCurrent(episode);
}

function request(task) {
  if (!queue.busy) setText("ignored", "");
  queue.add(task);
}

// A button that was pressed for one episode must not act on the next, which may have been on its way.
function onEpisode(id, task) {
  return () => (episode.id === id ? task() : refuse("That button was of the episode before, so nothing was changed."));
}

// Nothing can be changed on the form while its contents are about to be replaced.
async function withFormLocked(words, work) {
  say(words, "waiting");
  form.lock(true);
  try {
    return await work();
  } finally {
    form.lock(false);
  }
}

const linkTo = (id) => `#${encodeURIComponent(id)}`;

function linkedId() {
  const text = location.hash.slice(1);
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // The server will say that it has no such episode.
  }
}

async function open(id) {
  if (id === episode?.id) return true;
  const opened = mayLeave() && (await withFormLocked("Opening…", () => load(id)));
  // The address always names the episode on the screen.
  if (opened && linkedId() && linkedId() !== id) history.pushState(null, "", linkTo(id));
  else if (episode) history.replaceState(null, "", linkTo(episode.id));
  return opened;
}

function mayLeave() {
  const unsaved = form.unsaved();
  if (!unsaved || confirm(`Leave this episode, and lose what is not saved: ${unsaved}?`)) return true;
  return refuse("This episode stays open.");
}

async function load(id) {
  try {
    showEpisode(await fetchEpisode(id));
    return true;
  } catch (error) {
    // An episode that cannot be read must not bar the way to those behind it.
    if (!(error instanceof NoContact)) place = id;
    setText("message", `Episode ${id.slice(0, 8)} was not opened. ${error.message}`);
    return false;
  } finally {
    say("");
  }
}

function step(by) {
  const id = list.neighbour(place, by) ?? list.firstUnlessListed(place);
  if (id === undefined) return refuse(`The list has no ${by > 0 ? "later" : "earlier"} episode.`);
  place = episode?.id ?? null;
  return open(id);
}

// Sends an edit, and shows the episode as it is then stored. With `keepChanges`, unsaved input stays on the form.
function store(edit, done, keepChanges) {
  return withFormLocked("Saving…", async () => {
    const before = lastEditNumber(episode);
    try {
      showEpisode(await sendEdit(episode, edit), keepChanges);
    } catch (error) {
      say(await explainFailure(error, before), "refused");
      return false;
    }
    say(lastEditNumber(episode) === before ? "The episode was like that already." : done);
    return true;
  });
}

// The stored episode may differ from the one on the screen: edited elsewhere, or saved with the answer lost.
async function explainFailure(error, before) {
  const stored = await fetchEpisode(episode.id).catch(() => null);
  const noContact = error instanceof NoContact;
  if (stored && lastEditNumber(stored) !== before) {
    showEpisode(stored, true);
    return `${noContact ? "The answer was lost" : error.message}. It is now shown as it is stored, with your input on top.`;
  }
  if (!noContact) return error.message;
  return `${stored ? "Not saved" : "Perhaps not saved"}. ${error.message} Your input is kept; try again.`;
}

function save() {
  if (form.unsaved()) return store({ rows: form.rows() }, "Saved.", false);
  say("Nothing has been changed since the last save.");
  return true;
}

const undo = (number, done) => store({ undo: number }, done, true);

function undoNewest() {
  const newest = newestUndoable(episode);
  return newest ? undo(newest.number, `Undone: ${newest.what}.`) : refuse("This episode has no edit to undo.");
}

function reset() {
  const standing = episode.edits.filter((edit) => !edit.is_undo && !edit.taken_back_by).map((edit) => edit.what);
  if (!confirm(`Take back all of these?\n${standing.join("\n")}`)) return refuse("Nothing was taken back.");
  return store({ rows: [{ reset: "yes" }] }, "All edits were taken back.", true);
}

function judge(verdict) {
  if (form.judgeAt(player.frame, verdict)) return true;
  return refuse(episode.corrections.length ? "Go to a frame of the correction first." : "This episode has no correction.");
}

// The commands that need an open episode.
const withEpisode = (command) => (event) => (episode ? command(event) : false);
const setting = (name, value) => withEpisode(() => form.set(name, value));
const toggling = (name) => withEpisode(() => form.set(name, !form.fields[name].checked));
const trimming = (end) => withEpisode(() => form.set(end, player.frame));
const seeking = (by) => withEpisode((event) => player.seek(player.frame + by * (event.shiftKey ? 10 : 1)));
const play = withEpisode(() => void player.toggle());
const saveAndPerhapsGoOn = withEpisode(async (event) => (await save()) && (!event.shiftKey || step(1)));
const causeKeys = Object.fromEntries(["", ...dataset.causes].map((cause, digit) => [digit, setting("cause", cause)]));

// These only move the focus, and do so at once: what is typed next must reach the field, even during a request.
const FOCUS_KEYS = {
  m: () => form.fields.mask.focus(),
  n: () => form.fields.reason.focus(),
  "/": () => byId("search").focus(),
};
const leaveField = () => document.activeElement.blur();
const AT_ONCE = new Set([...Object.values(FOCUS_KEYS), leaveField]);

const KEYS = [
  { words: "success, failure", keys: { s: setting("outcome", "success"), f: setting("outcome", "failure") } },
  { words: "unknown, invalid", keys: { u: setting("outcome", "unknown"), i: setting("outcome", "invalid") } },
  { words: "cause; 0 for none", keys: causeKeys, label: `1–${dataset.causes.length}` },
  { words: "save; with Shift, and next", keys: { Enter: saveAndPerhapsGoOn } },
  { words: "next, previous episode", keys: { ArrowDown: () => step(1), ArrowUp: () => step(-1) } },
  { words: "undo the newest edit", keys: { z: withEpisode(undoNewest) } },
  { words: "play, pause", keys: { " ": play } },
  { words: "a frame; with Shift, ten", keys: { ArrowLeft: seeking(-1), ArrowRight: seeking(1) } },
  { words: "trim from, to here", keys: { "[": trimming("first"), "]": trimming("last") } },
  { words: "keep, reject a correction", keys: { k: withEpisode(() => judge("keep")), r: withEpisode(() => judge("reject")) } },
  { words: "exclude, spill", keys: { x: toggling("exclude"), p: toggling("spill") } },
  { words: "mask, note, search", keys: FOCUS_KEYS },
  { words: "next filter", keys: { l: (event) => list.turnFilter(event.shiftKey ? -1 : 1) } },
  { keys: { Escape: leaveField } },
];

bindKeys(KEYS, (command, event) => {
  if (AT_ONCE.has(command)) return command();
  // Only the arrows repeat while they are held, and not faster than the page can follow.
  if (event.repeat && (queue.busy || !event.key.startsWith("Arrow"))) return;
  request(() => command(event));
});

const BUTTONS = {
  play,
  back: seeking(-1),
  forth: seeking(1),
  "first-here": trimming("first"),
  "last-here": trimming("last"),
  next: () => step(1),
};
for (const [id, command] of Object.entries(BUTTONS)) byId(id).onclick = (event) => request(() => command(event));
byId("undo").onclick = () => request(onEpisode(episode.id, undoNewest));
byId("reset").onclick = () => request(onEpisode(episode.id, reset));
byId("edit").onsubmit = (event) => {
  event.preventDefault();
  request(save);
};
addEventListener("keydown", (event) => {
  const typed = event.key.length === 1 && !event.defaultPrevented;
  if (typed && event.target.readOnly) setText("ignored", "The form was locked for a moment, and took none of that typing.");
});
addEventListener("hashchange", () => {
  const id = linkedId();
  if (id) request(() => open(id));
});
addEventListener("beforeunload", (event) => form.unsaved() && event.preventDefault());

setText("name", dataset.name);
setText("message", dataset.episodes.length ? "" : "The dataset has no episode.");
if (dataset.episodes.length) request(() => open(linkedId() || dataset.episodes[0].id));
