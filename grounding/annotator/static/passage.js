// The panel of sentences: the text with its mentions in colour, a row for each entity, and the explanation.
import { $, fill, html, percent } from "./dom.js";
import { act, choices, colourOf } from "./panels.js";
import { entityOf, explanationKey, firstMentions, isFinding, isPinned, mentionsOf, shownSentence, state } from "./state.js";

const PRESENT = 0.5, ALIKE = 0.7;
const field = () => $("ask").elements.caption;
// The caption that was last put into the field.
let offered = "";

// Whether the text in the field is the shown caption, mended or continued, and not another one.
export function isCorrection() {
  const old = shownSentence()?.caption, text = field().value.trim();
  if (!old || !text || text === old) return false;
  const sharedStart = (a, b) => [...a].findIndex((letter, place) => letter !== [...b][place]);
  const reversed = words => [...words].reverse().join(""), start = sharedStart(old, text);
  if (start < 0 || start + Math.max(sharedStart(reversed(old), reversed(text)), 0) >= ALIKE * old.length) return true;
  const [before, after] = [old, text].map(words => words.toLowerCase().split(/\W+/).filter(Boolean));
  return before.filter(word => after.includes(word)).length >= ALIKE * Math.max(before.length, after.length);
}

export function offer(caption) {
  field().value = offered = caption;
}

export function drawSentences() {
  const sentence = shownSentence(), answered = sentence?.phrases.length ? sentence : null;
  $("sentence").hidden = state.mode !== "sentence";
  // What a person has typed is never replaced.
  if (answered && answered.caption !== offered && ["", offered, answered.caption].includes(field().value.trim())) offer(answered.caption);
  $("find").textContent = isFinding() ? "Finding…" : "Find";
  $("correcting").hidden = !isCorrection();
  $("passage").hidden = $("tools").hidden = $("pinning").hidden = !answered;
  drawCaptions(state);
  drawPassage(answered);
  drawTools(answered);
  drawEntities(answered);
  drawExplanation(state);
  light();
}

function drawCaptions({ photo, caption }) {
  const isConfirmed = one => photo.confirmed?.sentences.some(other => JSON.stringify(other) === JSON.stringify(one));
  const rows = (photo?.document.sentences ?? []).map(one => [one.caption, isConfirmed(one), one.caption === caption]);
  fill($("captions"), rows, () => rows.map(([text, confirmed, isShown]) => html("li", { class: isShown ? "chosen" : "" },
    html("button", { class: "choice", title: text, onclick: () => act.showSentence(text) }, html("span", { class: "text" }, text)),
    html("span", { class: "hint" }, confirmed ? "" : "draft"),
    html("button", { onclick: () => act.removeSentence(text) }, "Remove"))));
}

const boxCount = (sentence, phrase) => sentence.boxes.filter(mark => mark.label === phrase).length;

// What stands in place of a phrase's box, if it has none.
function absenceOf(sentence, phrase) {
  if (boxCount(sentence, phrase)) return "";
  const { present } = sentence.phrases[mentionsOf(phrase)[0]];
  return isPinned(phrase) || present >= PRESENT ? "not here" : `doubted, ${percent(present)}`;
}

function drawPassage(sentence) {
  const mentions = (sentence?.phrases ?? []).map(({ span }, phrase) =>
    ({ span, phrase, entity: entityOf(phrase), absence: absenceOf(sentence, phrase), chosen: phrase === state.phrase }));
  fill($("passage"), [sentence?.caption, mentions], () => {
    // Spans count code points, as Python does.
    const letters = [...sentence?.caption ?? ""], nodes = [];
    const between = (start, end) => letters.slice(start, end).join("").replace(/[[\]]/g, "");
    let done = 0;
    for (const { span: [start, end], phrase, entity, absence, chosen } of mentions) {
      const mark = html("mark", {
        class: `${absence ? "doubted" : ""} ${chosen ? "chosen" : ""}`, title: absence, "data-entity": entity, tabindex: 0, role: "button",
        onclick: () => act.pick(phrase), onkeydown: event => { if (event.key === "Enter") act.pick(phrase); },
        onpointerenter: () => act.light(phrase), onpointerleave: () => act.light(null),
      }, between(Math.max(start, done), end));
      mark.style.setProperty("--colour", colourOf(entity));
      nodes.push(between(done, start), mark);
      done = Math.max(done, end);
    }
    return [...nodes, between(done)];
  });
}

// The mentions of the entity that the pointer is on.
export function light() {
  const entity = shownSentence() && state.lit !== null ? String(entityOf(state.lit)) : null;
  for (const mark of $("passage").children) mark.classList.toggle("lit", mark.dataset.entity === entity);
}

function drawTools(sentence) {
  if (!sentence) return;
  $("join").disabled = firstMentions().length < 2;
  $("part").disabled = mentionsOf(state.phrase).length < 2;
  $("join").classList.toggle("chosen", state.tool === "joining");
  $("another").classList.toggle("chosen", state.tool === "adding");
  const { text } = sentence.phrases[state.phrase];
  $("pinning").textContent = {
    joining: `Click the words or the box of the thing that “${text}” also names.`,
    adding: `Draw one more box for “${text}”.`,
  }[state.tool] ?? `“${text}” is chosen. Changing its box pins it, and the other phrases follow. Deleting its boxes says that it is not here.`;
}

function drawEntities(sentence) {
  const rows = !sentence ? [] : firstMentions().map(phrase => {
    const mentions = mentionsOf(phrase), count = boxCount(sentence, phrase);
    const notes = [absenceOf(sentence, phrase), count > 1 && `${count} boxes`, mentions.length > 1 && `${mentions.length} mentions`];
    return {
      label: phrase, text: sentence.phrases[phrase].text, colour: colourOf(entityOf(phrase)), note: notes.filter(Boolean).join(" · "),
      action: isPinned(phrase) ? "Unpin" : "Pin", chosen: mentions.includes(state.phrase), doubted: !count,
    };
  });
  choices($("phrases"), rows, act.pick, ["Pin", act.togglePin]);
}

// Of the chosen phrase, and only while the sentence on screen is the one that was explained.
function drawExplanation({ explaining, explanation, phrase }) {
  const sentence = explaining && shownSentence(), explained = sentence && explanation?.key === explanationKey() && explanation.phrases[phrase];
  $("why").classList.toggle("chosen", Boolean(sentence));
  fill($("explanation"), [Boolean(sentence), explained], () => {
    act.showRival(null);
    if (sentence) requestAnimationFrame(() => $("explanation").scrollIntoView({ block: "nearest" }));
    if (!explained) return sentence ? [html("p", { class: "hint" }, "Working it out…")] : [];
    const count = boxCount(sentence, phrase);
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
