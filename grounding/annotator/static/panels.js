// What stands around the photo. It draws the state, and `act` has what its buttons do.
import { $, fill, html, percent, svg } from "./dom.js";
import { history } from "./history.js";
import { awaited, classOf, explanationKey, shownSentence, state } from "./state.js";

// Below this AP, correcting the model's boxes took as many gestures as drawing them. See docs/results.md.
const SAVES_WORK = 0.3;
const COLOURS = ["#ffb000", "#56c8ff", "#5fe08a", "#ff8fc7", "#f5f04a", "#c0a0ff", "#ff6b4a", "#3fe0d0", "#e6cfa8", "#8fa8ff", "#b6f05a", "#ffffff"];
export const colourOf = number => COLOURS[number % COLOURS.length];
export const addressOf = (photo, size) => `api/photos/${photo.id}/${photo.digest}/${size}`;

let act;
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
  for (const part of [drawToolbar, drawPhotos, drawClasses, drawSentence, drawExplanation, drawModel]) part(state);
}

function drawToolbar({ photo, project }) {
  $("welcome").hidden = Boolean(photo);
  $("fit").disabled = $("remove").disabled = $("confirm").disabled = !photo;
  $("confirm").classList.toggle("waiting", Boolean(awaited()));
  const note = awaited() ?? (photo ? noteOn(photo, project.classes) || "Not confirmed" : "");
  $("name").textContent = photo?.name ?? "";
  Object.assign($("state"), { textContent: note, className: `badge ${awaited() ? "working" : note === "Confirmed" ? "done" : ""}` });
  for (const side of ["undo", "redo"]) {
    Object.assign($(side), { disabled: !history[side].length, title: history[side].at(-1)?.what ?? "" });
  }
}

function noteOn(photo, classes) {
  const unchecked = classes.filter(one => !photo.checked?.includes(one.id)).map(one => one.name);
  if (photo.checked && unchecked.length) return `Not checked for ${unchecked.join(", ")}`;
  return photo.edited ? "Edited, not confirmed" : photo.checked ? "Confirmed" : "";
}

function choose(tabs, key, value) {
  for (const tab of tabs.children) tab.classList.toggle("chosen", tab.dataset[key] === value);
}

export function drawHeader(outbox) {
  const { project, offline } = state;
  const { done, left } = project.counts, problem = outbox.problem ?? offline ?? project.problems[0];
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
  $("order").textContent = !project.photos.length ? "" : list === "left" ? "The least certain come first." : "The latest come first.";
  const rows = project.photos.map(one => [one.id, one.name, addressOf(one, "small"), noteOn(one, project.classes), one.id === photo?.id]);
  fill($("photos"), rows, () => rows.map(([id, name, src, note, isOpen]) => html("li", {},
    html("button", { class: isOpen ? "chosen" : "", onclick: () => act.open(id) },
      html("img", { src, alt: "", loading: "lazy" }), html("span", {}, name), html("span", { class: "hint" }, note)))));
  $("pages").hidden = !page && project.counts[list] <= project.pageSize;
  $("earlier").disabled = !page;
  $("later").disabled = (page + 1) * project.pageSize >= project.counts[list];
}

function choices(list, rows, pick, [action, onAction]) {
  fill(list, rows, () => rows.map((row, index) => {
    const swatch = html("span", { class: "swatch" }, index < 9 ? index + 1 : "");
    swatch.style.background = row.colour;
    const choice = html("button", { class: "choice", title: row.text, onclick: () => pick(row.label) },
      swatch, html("span", { class: "text" }, row.text), html("span", { class: "count" }, row.note));
    return html("li", { class: row.chosen ? "chosen" : "" }, choice, html("button", { onclick: () => onAction(row.label) }, row.action ?? action));
  }));
}

function drawClasses({ project, photo, mode, label }) {
  choose($("modes"), "mode", mode);
  $("labels").hidden = $("model").hidden = mode !== "labels";
  const found = ({ id, negated }) => !photo.document.classes.includes(id) ? "looking…"
    : photo.document.boxes.filter(mark => mark.label === id).length
      || (photo.failed?.includes(id) ? "the search failed" : negated ? "needs words or examples" : "none here");
  const rows = project.classes.map(one =>
    ({ label: one.id, text: one.name, colour: colourOf(one.id - 1), note: photo ? found(one) : "", chosen: one.id === label }));
  choices($("classes"), rows, act.pick, ["Edit", act.editClass]);
  const waiting = project.unchecked.filter(([id]) => classOf(id)).map(([id, count]) => [id, classOf(id).name, count]);
  fill($("unchecked"), waiting, () => waiting.map(([id, name, count]) => html("li", { class: "hint" },
    `${count} confirmed ${count > 1 ? "photos are" : "photo is"} not checked for ${name}, so COCO, YOLO and VOC files cannot hold both. `,
    html("button", { onclick: () => act.askIfAbsent([id]) }, "They have none…"))));
}

function drawSentence({ photo, mode, caption, phrase, busy }) {
  const sentences = photo?.document.sentences ?? [], sentence = sentences.find(one => one.caption === caption);
  $("sentence").hidden = mode !== "sentence";
  $("why").hidden = $("pinning").hidden = !sentence;
  Object.assign($("ask").elements[1], { textContent: busy.includes("Finding…") ? "Finding…" : "Find" });
  const isConfirmed = one => photo.confirmed?.sentences.some(other => JSON.stringify(other) === JSON.stringify(one));
  fill($("captions"), [sentences.map(one => [one.caption, isConfirmed(one)]), caption], () => sentences.map(one => html("li", { class: one === sentence ? "chosen" : "" },
    html("button", { class: "choice", onclick: () => act.showSentence(one.caption) }, one.caption),
    html("span", { class: "hint" }, isConfirmed(one) ? "" : "draft"),
    html("button", { onclick: () => act.removeSentence(one.caption) }, "Remove"))));
  const rows = (sentence?.phrases ?? []).map(({ text, entity }, index) => {
    const count = sentence.boxes.filter(mark => mark.label === index).length;
    const note = count > 1 ? `${count} boxes` : count ? "" : "not here", action = sentence.pinned.includes(index) ? "Unpin" : "Pin";
    return { label: index, text, colour: colourOf(entity ?? index), note, action, chosen: index === phrase };
  });
  choices($("phrases"), rows, act.pick, ["Pin", act.togglePin]);
}

// Of the chosen phrase, and only while the sentence on screen is the one that was explained.
function drawExplanation({ explaining, explanation, phrase }) {
  const sentence = explaining && shownSentence(), explained = sentence && explanation?.key === explanationKey() && explanation.phrases[phrase];
  $("why").classList.toggle("chosen", Boolean(sentence));
  fill($("explanation"), [Boolean(sentence), explained], () => {
    act.showRival(null);
    if (!explained) return sentence ? [html("p", { class: "hint" }, "Working it out…")] : [];
    const count = sentence.boxes.filter(mark => mark.label === phrase).length;
    const answer = count > 1 ? `Around these ${count}` : count ? "This box" : "Best guess, not shown";
    const table = columns => html("table", {},
      html("tr", {}, html("th", {}), ...Object.values(columns).map(name => html("th", {}, name))),
      ...explained.contenders.map((one, rank) => html("tr", { onmouseenter: () => act.showRival(one.box), onmouseleave: () => act.showRival(null) },
        html("td", {}, one.decoded ? answer : `Other ${rank}`),
        ...Object.keys(columns).map(key => html("td", {}, one[key] === null ? "–" : key === "probability" ? percent(one[key]) : one[key].toFixed(1))))));
    return [
      html("p", {}, explained.summary),
      table({ probability: count ? "Probability" : "If it were here" }),
      html("p", { class: "hint" }, "Point at a row to see its box, dashed in white. The probability is the chance that the phrase is there, if it is in the photo."),
      html("details", {}, html("summary", {}, "The scores behind it"),
        table({ emission: "ε", from_previous: "τ before", to_next: "τ after" }),
        html("p", { class: "hint" }, "ε is how well a box fits the phrase's own words. τ is how well it fits the box of the phrase before or after. Higher is better.")),
    ];
  });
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
