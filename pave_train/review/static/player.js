// Plays an episode's views in step. It skips frames rather than fall behind.

import { CameraView, sleep } from "/shared/common.js";

const PICTURE_TIMEOUT_MS = 10000;

export class Player {
  frame = 0;
  speed = 1;
  playing = false;
  #episode = null;
  #run = 0;
  #drawing = false;

  constructor(holder, cameras, onChange) {
    this.views = cameras.map((name) => new CameraView(name));
    this.onChange = onChange;
    this.holder = holder;
    holder.replaceChildren(...this.views.map((view) => view.figure));
  }

  load(episode) {
    const same = episode.id === this.#episode?.id;
    this.#episode = episode;
    // The last episode's pictures must not pass for this one's while those are on their way.
    if (!same) this.holder.classList.add("stale");
    this.seek(same ? this.frame : episode.trim[0]);
  }

  seek(frame) {
    this.playing = false;
    this.#go(frame);
  }

  async toggle() {
    if (this.playing) return this.seek(this.frame);
    const { seconds } = this.#episode;
    const run = ++this.#run;
    this.playing = true;
    this.#go(this.frame < seconds.length - 1 ? this.frame : 0);
    let [now, clock] = [seconds[this.frame], performance.now()];
    while (this.playing && run === this.#run) {
      now += (this.speed * (performance.now() - clock)) / 1000;
      clock = performance.now();
      let frame = this.frame;
      while (seconds[frame + 1] <= now) frame++;
      if (frame === seconds.length - 1) this.seek(frame);
      else if (frame !== this.frame) this.#go(frame);
      await sleep(15);
    }
  }

  #go(frame) {
    this.frame = Math.max(0, Math.min(frame, this.#episode.seconds.length - 1));
    this.onChange();
    this.#draw();
  }

  async #draw() {
    if (this.#drawing) return;
    this.#drawing = true;
    for (let id, frame; id !== this.#episode.id || frame !== this.frame; ) {
      [id, frame] = [this.#episode.id, this.frame];
      const url = (camera) => `/episodes/${encodeURIComponent(id)}/image?${new URLSearchParams({ camera, frame })}`;
      const pictures = await Promise.all(this.views.map((view) => view.fetch(url(view.name), PICTURE_TIMEOUT_MS)));
      this.views.forEach((view, index) => view.show(pictures[index]));
      this.holder.classList.toggle("stale", id !== this.#episode.id);
    }
    this.#drawing = false;
  }
}
