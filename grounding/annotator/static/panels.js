// What stands around the photo. It draws the state, and `act` has what its buttons do.
import { $, fill, html, percent, svg } from "./dom.js";
import { history } from "./history.js";
import { awaited, classOf, isOutdated, state } from "./state.js";

// Below this AP, correcting the model's boxes took as many gestures as drawing them. See docs/results.md.
const SAVES_WORK = 0.3;
const COLOURS = ["#ffb000", "#56c8ff", "#5fe08a", "#ff8fc7", "#f5f04a", "#c0a0ff", "#ff6b4a", "#3fe0d0", "#e6cfa8", "#8fa8ff", "#b6f05a"];
// Past the chosen ones, steps of the golden angle keep the hues apart.
export const colourOf = number => COLOURS[number] ?? `hsl(${Math.round(number * 137.508) % 360} ${[60, 100][number % 2]}% ${[62, 80, 71][number % 3]}%)`;
export const addressOf = (photo, size) => `api/photos/${photo.id}/${photo.digest}/${size}`;

export let act;
export const bind = actions => { act = actions; };

// Resolves to the button's `choice` and the form's `fields`, or to null if the dialog is dismissed.
export function asked(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  // An Enter that was meant for the photo must not answer a dialog that has nothing to type in.
  if (!dialog.querySelector("input")) document.activeElement.blur();
  return new Promise(resolve => {
    dialog.onclose = () => {
      document.activeElement.blur();
      resolve(dialog.returnValue ? { choice: dialog.returnValue, fields: dialog.querySelector("form").elements } : null);
    };
  });
}

// Resolves to whether this tab's version should replace another's.
export async function askWhichVersion(message) {
  $("stale").querySelector("p").textContent = message;
  for (;;) {
    const answer = await asked($("stale"));
    if (answer) return answer.choice === "mine";
  }
}

export function draw(outbox) {
  drawHeader(outbox);
  for (const part of [drawToolbar, drawPhotos, drawClasses, drawModel]) part(state);
}

function drawToolbar({ photo, project }) {
  $("welcome").hidden = Boolean(photo);
  $("fit").disabled = $("remove").disabled = $("confirm").disabled = !photo;
  $("confirm").classList.toggle("waiting", Boolean(awaited()));
  const note = awaited() ?? (photo ? noteOn(photo, project.classes) || "Not confirmed" : "");
  $("name").title = $("name").textContent = photo?.name ?? "";
  Object.assign($("state"), { textContent: note, className: `badge ${awaited() ? "working" : note === "Confirmed" ? "done" : ""}` });
  for (const side of ["undo", "redo"]) {
    Object.assign($(side), { disabled: !history[side].length, title: history[side].at(-1)?.what ?? "" });
  }
}

export const someOf = names => names.slice(0, 3).join(", ") + (names.length > 3 ? ` and ${names.length - 3} more` : "");

function noteOn(photo, classes) {
  const unchecked = classes.filter(one => !photo.checked?.includes(one.id)).map(one => one.name);
  if (photo.checked && unchecked.length) return `Not checked for ${someOf(unchecked)}`;
  return photo.edited ? "Edited, not confirmed" : photo.checked ? "Confirmed" : "";
}

function choose(tabs, key, value) {
  for (const tab of tabs.children) tab.classList.toggle("chosen", tab.dataset[key] === value);
}

export function drawHeader(outbox) {
  const { project, offline } = state;
  const { done, left } = project.counts, problem = outbox.problem ?? outbox.lost ?? offline ?? project.problems[0];
  Object.assign($("bar"), { value: done, max: done + left || 1, hidden: !(done + left) });
  $("progress").textContent = done + left ? `${done.toLocaleString("en")} of ${(done + left).toLocaleString("en")} done` : "";
  $("folder").textContent = project.folder;
  $("status").className = problem ? "bad" : "";
  $("status").title = $("status").textContent = problem ? `${outbox.queue.length ? "Not saved yet. " : ""}${problem}`
    : project.doing.import ?? (outbox.queue.length || !project.exported ? "Saving…" : done + left ? "All changes saved" : "");
}

function drawPhotos({ project, list, page, photo }) {
  choose($("lists"), "list", list);
  for (const tab of $("lists").children) tab.textContent = `${{ left: "To do", done: "Done" }[tab.dataset.list]} ${project.counts[tab.dataset.list]}`;
  $("order").textContent = !project.photos.length ? "" : list === "left" ? "The least certain come first." : "In the order in which they were added.";
  const rows = project.photos.map(one => [one.id, one.name, addressOf(one, "small"), noteOn(one, project.classes), one.id === photo?.id]);
  fill($("photos"), rows, () => rows.map(([id, name, src, note, isOpen]) => html("li", {},
    html("button", { class: isOpen ? "chosen" : "", onclick: () => act.open(id) },
      html("img", { src, alt: "", loading: "lazy" }), html("span", {}, name), html("span", { class: "hint" }, note)))));
  $("pages").hidden = !page && project.counts[list] <= project.pageSize;
  $("earlier").disabled = !page;
  $("later").disabled = (page + 1) * project.pageSize >= project.counts[list];
}

export function choices(list, rows, pick, [action, onAction]) {
  fill(list, rows, () => rows.map((row, index) => {
    const swatch = html("span", { class: "swatch" }, index < 9 ? index + 1 : "");
    swatch.style.background = row.colour;
    const choice = html("button", { class: "choice", title: row.text, onclick: () => pick(row.label) },
      swatch, html("span", { class: "text" }, row.text), html("span", { class: "count" }, row.note));
    return html("li", { class: `${row.chosen ? "chosen" : ""} ${row.doubted ? "doubted" : ""}`.trim() }, choice, html("button", { onclick: () => onAction(row.label) }, row.action ?? action));
  }));
}

// "None here" is the word of a person, or of a model that has learnt all there is and has then looked.
function found({ id, negated }, { photo, project }) {
  const count = photo.document.boxes.filter(mark => mark.label === id).length;
  if (!photo.document.classes.includes(id)) return "looking…";
  if (count) return count;
  if (photo.failed?.includes(id)) return "the search failed";
  if (id in photo.document.suggested && project.behind && project.confirmed) return "learning…";
  return isOutdated(id) ? "looking…" : negated ? "needs words or examples" : "none here";
}

function drawClasses({ project, photo, mode, label }) {
  choose($("modes"), "mode", mode);
  $("labels").hidden = $("model").hidden = mode !== "labels";
  const rows = project.classes.map(one =>
    ({ label: one.id, text: one.name, colour: colourOf(one.id - 1), note: photo ? found(one, state) : "", chosen: one.id === label }));
  choices($("classes"), rows, act.pick, ["Edit", act.editClass]);
  const waiting = project.unchecked.filter(([id]) => classOf(id)), ids = waiting.map(([id]) => id), names = ids.map(id => classOf(id).name);
  fill($("unchecked"), [waiting, names], () => !waiting.length ? [] : [html("li", { class: "hint" },
    `Some confirmed photos are not checked for ${someOf(names)}, so COCO, YOLO and VOC files cannot hold them all. `,
    html("button", { onclick: () => act.askIfAbsent(ids) }, "They have none…"))]);
}

function drawModel({ project }) {
  const points = project.history.filter(one => one.after !== null), last = project.history.at(-1);
  $("learning").hidden = !project.doing.model;
  $("download").hidden = !project.hasModel;
  $("history").toggleAttribute("hidden", points.length < 2);
  $("learnt").title = last?.said ?? "";
  $("learnt").textContent = !last ? "It learns from each photo that you confirm."
    : last.after === null ? last.said
    : `After ${last.photos} photos its accuracy (AP) is about ${percent(last.after)}, against ${percent(last.before)} before learning.`
      + (last.after < SAVES_WORK ? " That is too weak to save work yet: drawing the boxes yourself is about as quick." : "");
  if (points.length < 2) return;
  const top = Math.max(...points.map(one => one.after), 0.05), first = points[0].photos, span = points.at(-1).photos - first;
  const line = (key, stroke) => svg("polyline", { stroke, points: points.map(one => `${30 + 216 * (one.photos - first) / span},${50 - 44 * one[key] / top}`).join(" ") });
  const label = (x, y, anchor, text) => svg("text", { x, y, "text-anchor": anchor }, text);
  fill($("history"), points, () => [line("before", "#aab1bd"), line("after", "#2459d6"), label(25, 10, "end", percent(top)),
    label(25, 53, "end", "0"), label(30, 63, "start", first), label(248, 63, "end", `${first + span} photos`)]);
}
