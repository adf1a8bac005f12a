// Undo and redo, for every gesture that loses something. A step is { what, apply }, and `apply` is told whether to undo.
import { say } from "./dom.js";

export const history = { undo: [], redo: [] };
let travelling = Promise.resolve();

export function record(step) {
  history.undo.push(step);
  history.redo = [];
}

export function forget(isGone) {
  for (const side of ["undo", "redo"]) history[side] = history[side].filter(step => !isGone(step));
}

// One step at a time, since a step may wait for the server. One that fails stays where it was.
export function travel(isUndo) {
  const [from, to] = isUndo ? ["undo", "redo"] : ["redo", "undo"];
  return travelling = travelling.catch(() => {}).then(async () => {
    const step = history[from].at(-1);
    if (!step) return;
    await step.apply(isUndo);
    history[from] = history[from].filter(one => one !== step);
    history[to].push(step);
    say(`${isUndo ? "Undone" : "Redone"}: ${step.what}.`);
  });
}
