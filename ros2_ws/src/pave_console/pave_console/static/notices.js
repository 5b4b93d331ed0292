// The line that says why a press did nothing. It shows the newer of the server's word and the page's own.

import { setText } from "./common.js";

const SHOWN_MS = 8000;
const DEAF = "Keys and pedals do not reach this page. Click on it.";

export class Notices {
  #own = "";
  #expiry = 0;
  #state = null;

  constructor(onNew) {
    this.onNew = onNew;
  }

  say(text) {
    clearTimeout(this.#expiry);
    this.#expiry = setTimeout(() => this.clear(), SHOWN_MS);
    this.#own = text;
    this.#show();
    this.onNew();
  }

  clear() {
    this.#own = "";
    this.#show();
  }

  // Takes each state, and null when contact is lost: what the server said is then no longer known to be true.
  follow(state) {
    const before = this.#state;
    this.#state = state;
    if (state?.notice && (state.notice !== before?.notice || state.notice_number !== before.notice_number)) {
      this.#own = "";
      this.onNew();
    }
    this.#show();
  }

  #show() {
    const deaf = this.#state?.commands && !document.hasFocus();
    const lines = [this.#own || this.#state?.notice, deaf && DEAF];
    setText("notice", lines.filter(Boolean).join(" · "));
  }
}
