// An episode's edits so far, each with the button that takes it back or restores it.

import { byId, element, setText } from "/shared/common.js";

// The newest edit that still counts. Undos are passed over, so that undoing again and again goes further back.
export const newestUndoable = (episode) => episode.edits.findLast((edit) => !edit.is_undo && !edit.taken_back_by);

// `undo` gets the number of the edit to take back, and the words to say once that is done.
export function showHistory(episode, undo) {
  const edits = episode.edits.filter((edit) => !edit.is_undo);
  byId("log").replaceChildren(...edits.map((edit) => line(edit, episode, undo)).reverse());
  byId("reset").hidden = !episode.edited;
  const newest = newestUndoable(episode);
  byId("undo").disabled = !newest;
  setText("undo", newest ? `Undo: ${newest.what}` : "Undo");
  byId("undo").title = newest?.what ?? "";
}

function line(edit, episode, undo) {
  const words = `#${edit.number} ${new Date(edit.time).toLocaleString()} ${edit.author}: ${edit.what}`;
  const text = element(edit.taken_back_by ? "s" : "span", {}, words);
  const button = (label, onclick) => element("button", { type: "button", onclick }, label);
  if (!edit.taken_back_by) return element("li", {}, button("Undo", () => undo(edit.number, `Undone: ${edit.what}.`)), text);
  const taker = episode.edits.find((each) => each.number === edit.taken_back_by);
  // A reset takes back many edits at once, and has an Undo of its own.
  if (!taker.is_undo) return element("li", {}, text);
  return element("li", {}, button("Restore", () => undo(taker.number, `Restored: ${edit.what}.`)), text);
}
