// The photo and its boxes: drawing, selecting, moving, resizing, zooming and panning. It knows nothing of the server.
import { svg } from "./dom.js";

const CLICK_PX = 4, HANDLE_PX = 9, MARGIN_PX = 14, LETTER_PX = 7, LINE_PX = 13;
// The sides of a box, as places in [x1, y1, x2, y2], that each handle moves.
const HANDLES = { nw: [0, 1], n: [1], ne: [2, 1], e: [2], se: [2, 3], s: [3], sw: [0, 3], w: [0] };
const area = ([x1, y1, x2, y2]) => (x2 - x1) * (y2 - y1);
const ordered = ([a, b, c, d]) =>
  [Math.min(a, c), Math.min(b, d), Math.max(a, c), Math.max(b, d)].map(x => Math.round(100 * x) / 100);

export function overlap(a, b) {
  const side = axis => Math.max(Math.min(a[axis + 2], b[axis + 2]) - Math.max(a[axis], b[axis]), 0);
  return side(0) * side(1) / (area(a) + area(b) - side(0) * side(1));
}

// `host` has marks(), style(mark), draw(box), reshape(mark, box) and selected(mark). A mark is { label, box, score }.
export class Editor {
  constructor(canvas, host) {
    Object.assign(this, { canvas, host, size: [1, 1], scale: 1, origin: [0, 0] });
    Object.assign(this, { selected: null, gesture: null, rival: null, pointer: null, panning: false });
    this.image = svg("image", { preserveAspectRatio: "none" });
    this.shapes = svg("g", {});
    canvas.append(this.image, this.shapes);
    canvas.onpointerdown = event => this.press(event);
    canvas.onpointermove = event => this.drag(event);
    canvas.onpointerup = event => this.release(event);
    canvas.onpointerleave = () => { this.pointer = null; this.render(); };
    canvas.onpointercancel = () => this.cancel();
    canvas.oncontextmenu = event => event.preventDefault();
    canvas.addEventListener("wheel", event => this.zoom(event), { passive: false });
    new ResizeObserver(() => this.fit()).observe(canvas);
  }

  show(address, size) {
    Object.assign(this, { size, selected: null, gesture: null, rival: null });
    this.image.setAttribute("href", address);
    this.fit();
  }

  fit() {
    const { width, height } = this.canvas.getBoundingClientRect(), room = [width, height];
    this.scale = this.fitted = Math.max(Math.min(...room.map((side, axis) => (side - 2 * MARGIN_PX) / this.size[axis])), 1e-3);
    this.origin = room.map((side, axis) => (side - this.scale * this.size[axis]) / 2);
    this.render();
  }

  zoom(event) {
    event.preventDefault();
    const at = this.onScreen(event), step = Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002));
    const scale = Math.min(Math.max(this.scale * step, this.fitted / 2), this.fitted * 40);
    this.origin = this.origin.map((x, axis) => at[axis] - (at[axis] - x) * scale / this.scale);
    this.scale = scale;
    this.render();
  }

  onScreen(event) {
    const { left, top } = this.canvas.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  inPhoto(point) {
    return point.map((x, axis) => Math.min(Math.max((x - this.origin[axis]) / this.scale, 0), this.size[axis]));
  }

  // As far as the photo's edges allow.
  shifted(box, by) {
    const allowed = by.map((x, axis) => Math.min(Math.max(x, -box[axis]), this.size[axis] - box[axis + 2]));
    return ordered(box.map((x, side) => x + allowed[side % 2]));
  }

  press(event) {
    document.activeElement?.blur();
    const start = this.onScreen(event), grip = event.shiftKey ? undefined : event.target.dataset.grip;
    const kind = event.button !== 0 || this.panning ? "pan" : grip ?? "draw";
    this.gesture = { kind, start, from: this.inPhoto(start), origin: this.origin, mark: this.selected, box: null };
    this.canvas.setPointerCapture(event.pointerId);
  }

  drag(event) {
    const gesture = this.gesture, aimed = this.aimed;
    this.pointer = this.onScreen(event);
    if (!gesture) return aimed === this.aimed || this.render();
    const at = this.pointer, to = this.inPhoto(at), moved = at.map((x, axis) => x - gesture.start[axis]);
    if (!gesture.box && Math.hypot(...moved) < CLICK_PX) return;
    if (gesture.kind === "pan") this.origin = gesture.origin.map((x, axis) => x + moved[axis]);
    else if (gesture.kind === "draw") gesture.box = ordered([...gesture.from, ...to]);
    else if (gesture.kind === "move") gesture.box = this.shifted(gesture.mark.box, moved.map(x => x / this.scale));
    else gesture.box = ordered(gesture.mark.box.map((x, side) => HANDLES[gesture.kind].includes(side) ? to[side % 2] : x));
    this.render();
  }

  release(event) {
    this.drag(event);
    const gesture = this.gesture;
    this.gesture = null;
    if (!gesture || gesture.kind === "pan") return;
    if (!gesture.box) this.select(this.under(gesture.from));
    else if (area(gesture.box) <= 0) this.render();
    else if (gesture.kind === "draw") this.host.draw(gesture.box);
    else this.host.reshape(gesture.mark, gesture.box);
  }

  cancel() {
    this.gesture = null;
    this.select(null);
  }

  // The smallest box there. Another click takes the next larger, so that none is out of reach.
  under([x, y]) {
    const slack = CLICK_PX / this.scale;
    const marks = this.host.marks().filter(({ box }) =>
      box[0] - slack <= x && x <= box[2] + slack && box[1] - slack <= y && y <= box[3] + slack);
    marks.sort((a, b) => area(a.box) - area(b.box));
    return marks[(marks.indexOf(this.selected) + 1) % marks.length] ?? null;
  }

  // What Delete takes: the selected box, or else the one that a click would select.
  get aimed() {
    return this.selected ?? (this.pointer && !this.gesture ? this.under(this.inPhoto(this.pointer)) : null);
  }

  select(mark) {
    this.selected = mark;
    this.host.selected(mark);
  }

  render() {
    const place = box => {
      const [x, y, right, bottom] = box.map((value, side) => this.origin[side % 2] + value * this.scale);
      return { x, y, width: right - x, height: bottom - y };
    };
    for (const [name, value] of Object.entries(place([0, 0, ...this.size]))) this.image.setAttribute(name, value);
    const marks = this.host.marks(), gesture = this.gesture, shapes = [], names = [];
    if (!marks.includes(this.selected)) this.selected = null;
    const aimed = this.aimed, boxOf = mark => gesture?.box && gesture.kind !== "draw" && gesture.mark === mark ? gesture.box : mark.box;
    for (const mark of marks) {
      const { colour, text } = this.host.style(mark), frame = place(boxOf(mark)), isSelected = mark === this.selected;
      shapes.push(svg("rect", { ...frame, stroke: colour, class: isSelected ? "box selected" : mark === aimed ? "box aimed" : "box", ...isSelected && { "data-grip": "move" } }));
      // A name that is far wider than its box would hide the neighbours.
      if (mark !== aimed && frame.width < LETTER_PX / 2 * text.length) continue;
      const name = { x: frame.x + 2, y: Math.max(frame.y - 4, LINE_PX) }, right = name.x + LETTER_PX * text.length;
      while (names.some(other => Math.abs(other.y - name.y) < LINE_PX && other.x < right && name.x < other.right)) name.y += LINE_PX;
      names.push({ ...name, right });
      shapes.push(svg("text", { ...name, fill: colour }, text));
    }
    if (this.selected) shapes.push(...this.handles(place(boxOf(this.selected))));
    if (gesture?.box && gesture.kind === "draw") shapes.push(svg("rect", { ...place(gesture.box), class: "box rival" }));
    if (this.rival) shapes.push(svg("rect", { ...place(this.rival), class: "box rival" }));
    this.shapes.replaceChildren(...shapes);
  }

  handles({ x, y, width, height }) {
    return Object.entries(HANDLES).map(([name, sides]) => {
      const share = axis => sides.includes(axis) ? 0 : sides.includes(axis + 2) ? 1 : 0.5;
      const corner = { x: x + share(0) * width - HANDLE_PX / 2, y: y + share(1) * height - HANDLE_PX / 2 };
      return svg("rect", { ...corner, width: HANDLE_PX, height: HANDLE_PX, class: "handle", "data-grip": name, cursor: `${name}-resize` });
    });
  }
}
