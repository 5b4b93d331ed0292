// The review page: the list of episodes, and the one that is open.

import { byId, element, setText } from "/shared/common.js";
import { EditForm } from "./form.js";
import { Player } from "./player.js";
import { Timeline } from "./timeline.js";

const MAX_LISTED = 1000;
const failed = (row) => row.kind !== "demonstration" && (row.outcome === "failure" || row.rescued);
const FILTERS = {
  all: () => true,
  unexplained: (row) => failed(row) && !row.causes.length,
  failed,
  rescued: (row) => row.rescued,
  stopped: (row) => row.stopped,
  unknown: (row) => row.outcome === "unknown",
  predicted: (row) => row.predicted,
  edited: (row) => row.edited,
};

async function ask(path, body) {
  const post = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, body && post).catch(() => {
    throw new Error("There is no contact with `pave review`; is it still running?");
  });
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(typeof answer.detail === "string" ? answer.detail : `Refused (${response.status}).`);
  return answer;
}

const dataset = await ask("/episodes").catch((error) => {
  setText("message", error.message);
  throw error;
});
const form = new EditForm(dataset.causes);
const player = new Player(byId("cameras"), dataset.cameras, showFrame);
const timeline = new Timeline(byId("timeline"), (frame) => player.seek(frame));
let episode = null;
let listed = [];

const pathOf = (id) => `/episodes/${encodeURIComponent(id)}`;
const labels = () => episode.rounds[byId("round").selectedIndex];

// The chosen action as it was recorded, and as the chosen round's policy predicted it.
function prediction() {
  if (!episode.predictions) return null;
  const { recorded, rounds } = episode.predictions;
  const column = byId("action").selectedIndex;
  const { chunks } = rounds[byId("predictor").selectedIndex];
  return {
    recorded: recorded[column],
    chunks: chunks.map(({ frame, actions }) => ({ frame, values: actions.map((action) => action[column]) })),
  };
}

function offerPredictions() {
  const { names = [], rounds = [] } = episode.predictions ?? {};
  byId("predictor").replaceChildren(...rounds.map((each) => new Option(`Predictions of round ${each.round}`)));
  byId("predictor").selectedIndex = rounds.length - 1;
  // Every episode has the same actions, so the choice of one lasts.
  if (!byId("action").length) byId("action").append(...names.map((name) => new Option(name)));
  byId("predictor").hidden = byId("action").hidden = !rounds.length;
}

function tags(row) {
  const marks = { takeover: row.rescued, stop: row.stopped, spill: row.spilled, edited: row.edited, "held out": row.predicted };
  return [...row.causes.slice(0, 1), ...Object.keys(marks).filter((name) => marks[name])];
}

function showList() {
  const words = byId("search").value.toLowerCase().replace(/round\s+/g, "round:").split(/\s+/);
  const text = (row) => [`round:${row.round}`, row.id, row.bag, row.kind, row.task, row.instruction, row.outcome, row.reason, ...tags(row)];
  const has = (row, word) => (/^round:\d+$/.test(word) ? word === text(row)[0] : text(row).join(" ").toLowerCase().includes(word));
  listed = dataset.episodes.filter((row) => FILTERS[byId("filter").value](row) && words.every((word) => has(row, word)));
  const link = (row) =>
    element(
      "a",
      { href: `#${encodeURIComponent(row.id)}`, ariaCurrent: String(row.id === episode?.id) },
      element("span", {}, `Round ${row.round} ${row.kind}: `, element("b", { className: row.outcome }, row.outcome)),
      element("small", {}, [row.id.slice(0, 8), ...tags(row)].join(" · ")),
    );
  byId("episodes").replaceChildren(...listed.slice(0, MAX_LISTED).map((row) => element("li", {}, link(row))));
  const cut = listed.length > MAX_LISTED ? `; the first ${MAX_LISTED} are listed` : "";
  setText("listed", [`${listed.length} of ${dataset.episodes.length} episodes${cut}`, ...dataset.unreadable].join(". "));
}

function showEpisode(next) {
  episode = next;
  Object.assign(dataset.episodes.find((row) => row.id === episode.id) ?? {}, episode);
  byId("episode").hidden = false;
  setText("message", "");
  setText("instruction", episode.instruction);
  const ending = episode.outcome + (episode.reason && ` (${episode.reason})`);
  const facts = [`Round ${episode.round} ${episode.kind}`, episode.task, ending, episode.policy_id, episode.bag];
  setText("facts", facts.filter(Boolean).join(" · "));
  const rounds = episode.rounds.map((each) => new Option(`Labels of round ${each.round}${each.outdated ? ", from before an edit" : ""}`));
  byId("round").replaceChildren(...rounds);
  Object.assign(byId("round"), { hidden: !rounds.length, selectedIndex: rounds.length - 1 });
  const line = (edit) => element("li", {}, `${new Date(edit.time).toLocaleString()} ${edit.author}: ${edit.what}`);
  byId("log").replaceChildren(...episode.edits.map(line).reverse());
  offerPredictions();
  form.fill(episode);
  drawTimeline();
  player.load(episode);
  showList();
  document.querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
}

function drawTimeline() {
  if (!episode) return;
  timeline.draw(episode, labels(), prediction());
  showTrim();
}

function showTrim() {
  timeline.trim(Number(form.fields.first.value), Number(form.fields.last.value));
}

function showFrame() {
  const { frame } = player;
  const last = episode.seconds.length - 1;
  const at = (runs) => runs?.find((run) => run[0] <= frame && frame <= run[1])?.[2];
  const figure = (name) => labels()?.[name][frame] != null && `${name} ${labels()[name][frame].toFixed(3)}`;
  const stops = episode.events.filter((event) => event.kind === "stop" && Math.min(event.frame, last) === frame);
  const plotted = prediction();
  const recorded = plotted?.recorded[frame];
  const predicted = plotted?.chunks.map((chunk) => chunk.values[frame - chunk.frame]).find((value) => value !== undefined);
  const parts = [
    `Frame ${frame} of 0..${last}, ${episode.seconds[frame].toFixed(1)} s`,
    at(episode.source),
    at(episode.invalid),
    figure("value"),
    figure("advantage"),
    at(labels()?.labels),
    recorded != null && `recorded ${recorded.toFixed(3)}`,
    predicted != null && `predicted ${predicted.toFixed(3)}`,
    ...stops.map((stop) => `stopped: ${stop.cause}`),
  ];
  setText("readout", parts.filter(Boolean).join(" · "));
  setText("play", player.playing ? "Pause" : "Play");
  timeline.point(frame);
}

function say(words, refused = false) {
  setText("saved", words);
  byId("saved").classList.toggle("refused", refused);
  if (words) byId("saved").scrollIntoView({ block: "nearest" });
}

async function save(rows) {
  if (!rows.length) return say("Nothing was changed, so nothing was saved. A note goes with an edit.", true);
  try {
    const saved = await ask(pathOf(episode.id), { as_of: episode.edits.at(-1)?.number ?? 0, rows });
    if (saved.id === episode.id) showEpisode(saved);
    say("Saved.");
  } catch (error) {
    say(error.message, true);
  }
}

const unsaved = () => episode !== null && form.changes(episode).length > 0;

async function openLinked() {
  const hash = location.hash;
  try {
    const id = decodeURIComponent(hash.slice(1)) || dataset.episodes[0]?.id;
    if (id === undefined) return setText("message", "The dataset has no episode.");
    if (id === episode?.id) return;
    if (unsaved() && !confirm("Leave this episode without saving its changes?")) return location.replace(`#${episode.id}`);
    const opened = await ask(pathOf(id));
    if (hash === location.hash) showEpisode(opened);
    say("");
  } catch (error) {
    setText("message", error.message);
  }
}

function step(by) {
  // An episode that has just been saved may have left the filtered list.
  const order = by > 0 ? dataset.episodes : dataset.episodes.toReversed();
  const next = order.slice(order.findIndex((row) => row.id === episode.id) + 1).find((row) => listed.includes(row));
  if (next) location.hash = encodeURIComponent(next.id);
}

function trimHere(end) {
  form.fields[end].value = player.frame;
  showTrim();
}

const KEYS = {
  " ": () => player.toggle(),
  ArrowLeft: (event) => player.seek(player.frame - (event.shiftKey ? 10 : 1)),
  ArrowRight: (event) => player.seek(player.frame + (event.shiftKey ? 10 : 1)),
  ArrowUp: () => step(-1),
  ArrowDown: () => step(1),
  "[": () => trimHere("first"),
  "]": () => trimHere("last"),
};

addEventListener("keydown", (event) => {
  const taken = event.target.matches("input, select") || (event.key === " " && event.target.matches("button, summary"));
  if (!episode || taken || !Object.hasOwn(KEYS, event.key) || event.altKey || event.metaKey) return;
  event.preventDefault();
  KEYS[event.key](event);
});
addEventListener("hashchange", openLinked);
addEventListener("resize", drawTimeline);
addEventListener("beforeunload", (event) => unsaved() && event.preventDefault());
byId("filter").onchange = byId("search").oninput = showList;
byId("play").onclick = KEYS[" "];
byId("back").onclick = KEYS.ArrowLeft;
byId("forth").onclick = KEYS.ArrowRight;
byId("first-here").onclick = KEYS["["];
byId("last-here").onclick = KEYS["]"];
byId("speed").onchange = () => (player.speed = Number(byId("speed").value));
byId("round").onchange = byId("predictor").onchange = byId("action").onchange = () => {
  drawTimeline();
  showFrame();
};
byId("edit").oninput = showTrim;
byId("edit").onsubmit = (event) => {
  event.preventDefault();
  save(form.changes(episode));
};
byId("undo").onclick = () => {
  if (confirm("Take back every edit in this episode's log?")) save([{ reset: "yes", reason: form.fields.reason.value }]);
};
setText("name", dataset.name);
showList();
openLinked();
