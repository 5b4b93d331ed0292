// The edits that can be made to an episode, as the cells of an edit sheet.

import { byId, element, setText } from "/shared/common.js";
import { isField } from "./keys.js";

// The paper's Appendix B.13.
const CAUSE_WORDS = {
  perception: "localisation or perception",
  grasp: "grasp or contact",
  sequencing: "object sequencing",
  placement: "placement or pouring",
};
const VERDICT_WORDS = { keep: "Keep", reject: "Reject" };
// Each of these becomes an edit of its own, and so can be undone alone. An outcome and its cause are checked together.
const EDITS = [["trim"], ["mask"], ["outcome", "cause", "spill", "exclude"]];

export class EditForm {
  #form = byId("edit");
  #episode = null;
  // By the frames of a correction, the verdict that differs from the stored one.
  #verdicts = new Map();
  #filledCells = {};
  #filledValues = new Map();
  #focused = null;
  fields = this.#form.elements;

  // `onChange` is called whenever what is on the form has changed.
  constructor(causes, onChange) {
    this.onChange = onChange;
    const words = (cause) => CAUSE_WORDS[cause] ?? cause;
    const tick = (value) => element("input", { type: "checkbox", name: "other", value });
    const options = causes.map((cause, index) => new Option(`${index + 1} ${words(cause)}`, cause));
    this.fields.cause.append(new Option("none given", ""), ...options);
    byId("others").append(...causes.map((cause) => element("label", { className: "tick" }, tick(cause), words(cause))));
    for (const control of this.#inputs()) control.addEventListener("input", onChange);
  }

  // With `keepChanges`, what the user has changed since the last filling stays on top of the stored values.
  fill(episode, keepChanges = false) {
    const changed = keepChanges ? [...this.#values()].filter(([input, value]) => value !== this.#filledValues.get(input)) : [];
    const verdicts = new Map(keepChanges ? this.#verdicts : []);
    this.#showStored(episode);
    for (const [input, value] of changed) input[valueName(input)] = value;
    for (const run of episode.corrections) this.#judge(run, verdicts.get(framesOf(run)) ?? run[2]);
    this.onChange();
  }

  set(name, value) {
    this.fields[name][valueName(this.fields[name])] = value;
    this.onChange();
  }

  // Gives a verdict on the correction at this frame, or else on the only one. Returns whether there is such a one.
  judgeAt(frame, verdict) {
    const { corrections } = this.#episode;
    const run = corrections.length === 1 ? corrections[0] : corrections.find(([first, last]) => first <= frame && frame <= last);
    if (run) this.#judge(run, verdict);
    return Boolean(run);
  }

  // A field keeps the focus while it is locked, or else the rest of a word that is being typed would run as commands.
  lock(locked) {
    if (locked) this.#focused = document.activeElement;
    for (const control of this.fields) {
      if (control.matches("fieldset, #save")) continue;
      // Firefox gives the keys to nobody while a disabled control has the focus.
      if (locked && !isField(control)) control.blur();
      control[isField(control) ? "readOnly" : "disabled"] = locked;
    }
    this.#form.ariaBusy = String(locked);
    if (!locked && document.activeElement === document.body) this.#focused?.focus({ preventScroll: true });
  }

  // The rows to save. Only what was changed is in them, and a note without a change is a row of its own.
  rows() {
    const rows = this.#changedRows();
    const reason = this.fields.reason.value.trim();
    for (const row of rows) {
      // Without this, a new outcome would also take back the operator's discard.
      if (row.outcome) row.exclude = this.#cells().exclude;
    }
    if (reason && !rows.length) return [{ reason }];
    return rows.map((row) => ({ ...row, reason }));
  }

  // What is not saved yet, in words; empty if nothing.
  unsaved() {
    if (!this.#episode) return "";
    const words = this.#changedRows().flatMap((row) => Object.entries(row).map((cell) => cell.join(" ")));
    if (this.fields.reason.value.trim()) words.push("a note");
    return words.join(", ");
  }

  #changedRows() {
    const cells = this.#cells();
    const changedOf = (names) => names.filter((name) => cells[name] !== this.#filledCells[name]);
    const rows = EDITS.map(changedOf)
      .filter((names) => names.length)
      .map((names) => Object.fromEntries(names.map((name) => [name, cells[name]])));
    const verdicts = [...this.#verdicts].map(([frames, verdict]) => ({ corrections: `${verdict} ${frames}` }));
    return [...verdicts, ...rows];
  }

  #showStored(episode) {
    const { fields } = this;
    this.#episode = episode;
    this.#form.reset();
    fields.outcome.value = episode.form.outcome;
    fields.cause.value = episode.causes[0] ?? "";
    for (const other of fields.other) other.checked = episode.causes.slice(1).includes(other.value);
    byId("others").parentElement.open = episode.causes.length > 1;
    fields.spill.checked = episode.spilled;
    fields.exclude.checked = episode.form.exclude === "yes";
    [fields.first.value, fields.last.value] = episode.trim;
    fields.first.max = fields.last.max = episode.seconds.length - 1;
    const takeovers = episode.events.filter((event) => event.kind === "takeover").length || episode.corrections.length;
    setText("takeovers", episode.rescued ? `${takeovers} recorded. A kept one trains as positive.` : "None.");
    byId("corrections").replaceChildren(...episode.corrections.map((run) => this.#correction(run)));
    this.#verdicts.clear();
    this.#filledCells = this.#cells();
    this.#filledValues = this.#values();
  }

  #inputs() {
    return [...this.fields].filter((control) => control.matches("input, select"));
  }

  #values() {
    return new Map(this.#inputs().map((input) => [input, input[valueName(input)]]));
  }

  #cells() {
    const { fields } = this;
    const others = [...fields.other].filter((other) => other.checked).map((other) => other.value);
    const toTheEnd = Number(fields.last.value) === this.#episode.seconds.length - 1;
    return {
      outcome: fields.outcome.value,
      cause: [fields.cause.value, ...others].join(" ").trim() || "none",
      spill: fields.spill.checked ? "yes" : "no",
      exclude: fields.exclude.checked ? "yes" : "no",
      trim: `${fields.first.value}..${toTheEnd ? "" : fields.last.value}`,
      mask: fields.mask.value.trim(),
    };
  }

  #correction(run) {
    const buttons = Object.entries(VERDICT_WORDS).map(([verdict, words]) =>
      element("button", { type: "button", className: verdict, onclick: () => this.#judge(run, verdict) }, words),
    );
    return element("li", {}, element("span", {}, framesOf(run)), ...buttons);
  }

  #judge(run, verdict) {
    if (verdict === run[2]) this.#verdicts.delete(framesOf(run));
    else this.#verdicts.set(framesOf(run), verdict);
    const item = byId("corrections").children[this.#episode.corrections.indexOf(run)];
    for (const button of item.querySelectorAll("button")) button.ariaPressed = String(button.className === verdict);
    this.onChange();
  }
}

const framesOf = ([first, last]) => `${first}..${last}`;
const valueName = (input) => (input.type === "checkbox" ? "checked" : "value");
