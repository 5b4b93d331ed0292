// An episode's tracks, one above the other, over its frames.

import { element } from "/shared/common.js";

const MARKED = ["takeover", "stop"];
const VERDICT_WORDS = { keep: "kept correction", reject: "rejected correction" };
// By the class that colours it, what a stretch of a track means.
const LEGEND = {
  demonstration: "demonstration",
  policy: "policy",
  ...VERDICT_WORDS,
  invalid: "stop, invalid frame",
  mask: "trains that loss",
  positive: "positive",
  negative: "negative",
  cut: "trimmed",
};

export class Timeline {
  #trim = [0, Infinity];

  constructor(holder, legend, seek) {
    const entry = ([name, words]) => element("li", {}, element("span", { className: `swatch ${name}` }), words);
    legend.replaceChildren(...Object.entries(LEGEND).map(entry));
    this.titles = element("div", { className: "titles" });
    this.tracks = element("div", { className: "tracks" });
    this.cursor = element("div", { className: "cursor" });
    this.cuts = [element("div", { className: "cut" }), element("div", { className: "cut" })];
    holder.append(this.titles, this.tracks);
    this.tracks.onpointerdown = this.tracks.onpointermove = (event) => {
      if (!event.buttons) return;
      const { left, width } = this.tracks.getBoundingClientRect();
      this.tracks.setPointerCapture(event.pointerId);
      seek(Math.floor(((event.clientX - left) / width) * this.length));
    };
  }

  // `labels` are one round's, if the episode has any. `prediction` is one action's, if it was held out.
  draw(episode, labels, prediction) {
    this.length = episode.seconds.length;
    this.titles.replaceChildren();
    this.tracks.replaceChildren();
    const uncorrected = episode.source.filter((run) => run[2] !== "correction");
    const corrections = episode.corrections.flatMap(([first, last, verdict]) => this.#runs([[first, last, VERDICT_WORDS[verdict]]], verdict));
    this.#row("In control", [...this.#runs(uncorrected), ...corrections]);
    const marks = episode.events.filter((event) => MARKED.includes(event.kind)).map((event) => this.#mark(event));
    this.#row("Takeovers, stops", marks);
    this.#row("Invalid frames", this.#runs(episode.invalid, "invalid"));
    for (const [loss, runs] of Object.entries(episode.trains)) this.#row(`Trains ${loss}`, this.#runs(runs, "mask", false));
    if (labels) {
      this.#curve("Critic value", labels.value);
      this.#curve("Advantage", labels.advantage, 0);
      this.#row("Label", this.#runs(labels.labels));
    }
    if (prediction) this.#chunks(prediction);
    this.tracks.append(...this.cuts, this.cursor);
    this.trim(...this.#trim);
  }

  point(frame) {
    this.cursor.style.left = this.#percent(frame + 0.5);
  }

  trim(first, last) {
    this.#trim = [first, last];
    Object.assign(this.cuts[0].style, { left: 0, width: this.#percent(first) });
    Object.assign(this.cuts[1].style, { right: 0, width: this.#percent(Math.max(0, this.length - 1 - last)) });
  }

  #percent(frames) {
    return `${(100 * Math.min(frames, this.length)) / this.length}%`;
  }

  #row(title, children, scale = null, size = "") {
    const className = `row ${size}`;
    this.titles.append(element("div", { className }, title, scale ?? ""));
    this.tracks.append(element("div", { className, ariaLabel: title, role: "img" }, ...children));
  }

  #runs(runs, kind = "", worded = true) {
    return runs.map(([first, last, word]) => {
      const fits = worded && ((last + 1 - first) / this.length) * this.tracks.clientWidth > 7.5 * Math.min(word.length, 16);
      const run = element("div", { className: `run ${kind || word}`, title: `${word}, ${first}..${last}` }, fits ? word : "");
      Object.assign(run.style, { left: this.#percent(first), width: this.#percent(last + 1 - first) });
      return run;
    });
  }

  #mark({ kind, cause, frame }) {
    const late = frame > 0.9 * this.length;
    const mark = element("div", { className: `mark ${kind}`, title: cause }, late ? `${frame} ▸` : `◂ ${frame}`);
    Object.assign(mark.style, late ? { right: this.#percent(this.length - frame) } : { left: this.#percent(frame) });
    return mark;
  }

  #curve(title, values, zero = null) {
    const lines = [{ values }];
    if (zero !== null) lines.unshift({ values: Array(this.length).fill(zero), className: "zero" });
    this.#plot(title, lines, "tall");
  }

  #chunks({ recorded, chunks }) {
    const predicted = chunks.map(({ frame, values }) => ({ first: frame, values, className: "predicted" }));
    this.#plot("Recorded, and predicted in yellow", [{ values: recorded }, ...predicted], "taller", 3);
  }

  // Each line has a value or null for every frame from its `first` on. They share one scale.
  #plot(title, lines, size, decimals = 2) {
    const known = lines.flatMap((line) => line.values).filter((value) => value !== null);
    if (!known.length) return this.#row(title, []);
    const low = known.reduce((a, b) => Math.min(a, b));
    const high = known.reduce((a, b) => Math.max(a, b));
    const y = (value) => 0.95 - (0.9 * (value - low)) / (high - low || 1);
    const picture = svg("svg", { viewBox: `0 0 ${this.length} 1`, preserveAspectRatio: "none" });
    for (const { values, first = 0, className = "" } of lines) {
      const point = (value, i) => `${i && values[i - 1] !== null ? "L" : "M"}${first + i + 0.5} ${y(value)}h0`;
      const path = values.map((value, i) => (value === null ? "" : point(value, i))).join("");
      picture.append(svg("path", { class: className, d: path }));
    }
    const ends = [high, low].map((value) => element("span", {}, value.toFixed(decimals)));
    this.#row(title, [picture], element("span", { className: "scale" }, ...ends), size);
  }
}

function svg(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}
