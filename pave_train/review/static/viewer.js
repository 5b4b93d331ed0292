// What is shown of the open episode: its facts, its views, its timeline and the figures at the present frame.

import { byId, setText } from "/shared/common.js";
import { Player } from "./player.js";
import { Timeline } from "./timeline.js";

export class Viewer {
  #episode = null;

  constructor(cameras) {
    this.player = new Player(byId("cameras"), cameras, () => this.#showFrame());
    this.timeline = new Timeline(byId("timeline"), byId("legend"), (frame) => this.player.seek(frame));
    byId("speed").onchange = () => (this.player.speed = Number(byId("speed").value));
    byId("round").onchange = byId("predictor").onchange = byId("action").onchange = () => this.#redraw();
    addEventListener("resize", () => this.#redraw());
  }

  show(episode) {
    this.#episode = episode;
    setText("instruction", episode.instruction);
    const ending = episode.outcome + (episode.reason && ` (${episode.reason})`);
    const doubt = episode.disagrees && `the critic expected a ${episode.outcome === "success" ? "failure" : "success"}`;
    const facts = [`Round ${episode.round} ${episode.kind}`, episode.task, ending, doubt, episode.policy_id, episode.bag];
    setText("facts", facts.filter(Boolean).join(" · "));
    this.#offerLabels();
    this.#offerPredictions();
    this.timeline.draw(episode, this.#labels(), this.#prediction());
    this.player.load(episode);
  }

  #redraw() {
    if (!this.#episode) return;
    this.timeline.draw(this.#episode, this.#labels(), this.#prediction());
    this.#showFrame();
  }

  #offerLabels() {
    const words = (each) => `Labels of round ${each.round}${each.outdated ? ", from before an edit" : ""}`;
    const options = this.#episode.rounds.map((each) => new Option(words(each)));
    byId("round").replaceChildren(...options);
    Object.assign(byId("round"), { hidden: !options.length, selectedIndex: options.length - 1 });
  }

  #offerPredictions() {
    const { names = [], rounds = [] } = this.#episode.predictions ?? {};
    byId("predictor").replaceChildren(...rounds.map((each) => new Option(`Predictions of round ${each.round}`)));
    byId("predictor").selectedIndex = rounds.length - 1;
    // Every episode has the same actions, so the choice of one lasts.
    if (!byId("action").length) byId("action").append(...names.map((name) => new Option(name)));
    byId("predictor").hidden = byId("action").hidden = !rounds.length;
  }

  #labels() {
    return this.#episode.rounds[byId("round").selectedIndex];
  }

  // The chosen action as it was recorded, and as the chosen round's policy predicted it.
  #prediction() {
    if (!this.#episode.predictions) return null;
    const { recorded, rounds } = this.#episode.predictions;
    const column = byId("action").selectedIndex;
    const { chunks } = rounds[byId("predictor").selectedIndex];
    return {
      recorded: recorded[column],
      chunks: chunks.map(({ frame, actions }) => ({ frame, values: actions.map((action) => action[column]) })),
    };
  }

  #showFrame() {
    const episode = this.#episode;
    const labels = this.#labels();
    const { frame, playing } = this.player;
    const last = episode.seconds.length - 1;
    const at = (runs) => runs?.find((run) => run[0] <= frame && frame <= run[1])?.[2];
    const figure = (name) => labels?.[name][frame] != null && `${name} ${labels[name][frame].toFixed(3)}`;
    const stops = episode.events.filter((event) => event.kind === "stop" && Math.min(event.frame, last) === frame);
    const plotted = this.#prediction();
    const recorded = plotted?.recorded[frame];
    const predicted = plotted?.chunks.map((chunk) => chunk.values[frame - chunk.frame]).find((value) => value !== undefined);
    const parts = [
      `Frame ${frame} of 0..${last}, ${episode.seconds[frame].toFixed(1)} s`,
      at(episode.source),
      at(episode.invalid),
      figure("value"),
      figure("advantage"),
      at(labels?.labels),
      recorded != null && `recorded ${recorded.toFixed(3)}`,
      predicted != null && `predicted ${predicted.toFixed(3)}`,
      ...stops.map((stop) => `stopped: ${stop.cause}`),
    ];
    setText("readout", parts.filter(Boolean).join(" · "));
    setText("play", playing ? "Pause" : "Play");
    this.timeline.point(frame);
  }
}
