// Requests to `pave review`, and the queue that keeps what the user asks for in order while one is under way.

const ANSWER_TIMEOUT_MS = 30000;

// The server was not reached, or did not answer. An edit may have been stored all the same.
export class NoContact extends Error {
  constructor() {
    super("There is no contact with `pave review`; is it still running?");
  }
}

// The first reading of a large dataset may take long, so the list has no time limit.
export const fetchList = () => ask("/episodes", {});

export const fetchEpisode = (id) => ask(pathOf(id), { signal: AbortSignal.timeout(ANSWER_TIMEOUT_MS) });

// Returns the episode as it is after the edit.
export function sendEdit(episode, request) {
  return ask(pathOf(episode.id), {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ as_of: lastEditNumber(episode), ...request }),
    signal: AbortSignal.timeout(ANSWER_TIMEOUT_MS),
  });
}

export const lastEditNumber = (episode) => episode.edits.at(-1)?.number ?? 0;

const pathOf = (id) => `/episodes/${encodeURIComponent(id)}`;

async function ask(path, options) {
  let response;
  let text;
  try {
    response = await fetch(path, options);
    text = await response.text();
  } catch {
    throw new NoContact();
  }
  if (response.ok) return JSON.parse(text);
  throw new Error(response.status === 400 ? JSON.parse(text).detail : `Refused (${response.status}): ${text}`);
}

// Runs tasks one after the other. A task that returns false has failed, and those that wait behind it are dropped:
// they were meant for a state that never came about.
export class TaskQueue {
  busy = false;
  #waiting = [];

  constructor(onDropped) {
    this.onDropped = onDropped;
  }

  async add(task) {
    this.#waiting.push(task);
    if (this.busy) return;
    this.busy = true;
    try {
      while (this.#waiting.length) {
        const result = this.#waiting.shift()();
        if ((result instanceof Promise ? await result : result) === false) break;
      }
    } finally {
      const dropped = this.#waiting.splice(0).length;
      this.busy = false;
      if (dropped) this.onDropped(dropped);
    }
  }
}
