// The photo and its boxes: drawing, moving, resizing, zooming and panning. It knows nothing of the server.
//
// Every key and every drag acts on the one highlighted box, the `target`. That is the smallest box under the pointer.
// It changes only when the pointer moves or clicks, so a box stays the target while the arrows nudge it.
// A box that was clicked keeps its handles, so that one which lies inside a neighbour can be reached.
import { svg } from "./dom.js";

const CLICK_PX = 4, HANDLE_PX = 9, MARGIN_PX = 14, LETTER_PX = 7, LINE_PX = 13, FLASH_MS = 1500;
// The sides of a box, as places in [x1, y1, x2, y2], that each handle moves.
const HANDLES = { nw: [0, 1], n: [1], ne: [2, 1], e: [2], se: [2, 3], s: [3], sw: [0, 3], w: [0] };
const area = ([x1, y1, x2, y2]) => (x2 - x1) * (y2 - y1);
const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
const ordered = ([a, b, c, d]) =>
  [Math.min(a, c), Math.min(b, d), Math.max(a, c), Math.max(b, d)].map(x => Math.round(100 * x) / 100);

export function overlap(a, b) {
  const side = axis => Math.max(Math.min(a[axis + 2], b[axis + 2]) - Math.max(a[axis], b[axis]), 0);
  return side(0) * side(1) / (area(a) + area(b) - side(0) * side(1));
}

// `host` has marks(), ignored(), style(mark), draw(box), reshape(mark, box), clicked(mark), aimed(mark) and idle().
// A mark is { label, box, score }.
export class Editor {
  constructor(canvas, host) {
    Object.assign(this, { canvas, host, size: [1, 1], scale: 1, origin: [0, 0] });
    Object.assign(this, { target: null, told: null, stack: [], restingAt: null, gesture: null, rival: null, flashing: [], panning: false });
    // The box of each handle.
    this.owners = new WeakMap();
    this.image = svg("image", { preserveAspectRatio: "none" });
    this.shapes = svg("g", {});
    canvas.append(this.image, this.shapes);
    canvas.onpointerdown = event => this.press(event);
    canvas.onpointermove = event => this.move(event);
    canvas.onpointerup = event => this.release(event);
    canvas.onpointerleave = canvas.onpointercancel = () => this.cancel();
    canvas.oncontextmenu = event => event.preventDefault();
    canvas.addEventListener("wheel", event => this.zoom(event), { passive: false });
    new ResizeObserver(() => this.fit()).observe(canvas);
  }

  show(address, size) {
    Object.assign(this, { size, target: null, stack: [], gesture: null, rival: null, flashing: [] });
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

  // The boxes at a point of the screen, from the smallest up.
  under(point) {
    const [x, y] = point.map((value, axis) => (value - this.origin[axis]) / this.scale), slack = HANDLE_PX / 2 / this.scale;
    return this.host.marks()
      .filter(({ box }) => box[0] - slack <= x && x <= box[2] + slack && box[1] - slack <= y && y <= box[3] + slack)
      .sort((a, b) => area(a.box) - area(b.box));
  }

  aim(event) {
    const at = this.onScreen(event), stack = this.under(at);
    const gripped = this.owners.get(event.target);
    if (gripped) return gripped === this.target || this.hold(gripped, null);
    // A hand that trembles after a gesture has not pointed elsewhere.
    if (this.target && this.restingAt && distance(at, this.restingAt) < CLICK_PX) return;
    const isSame = stack.length === this.stack.length && stack.every(mark => this.stack.includes(mark));
    Object.assign(this, { stack, restingAt: null });
    // A larger box that a click has chosen stays the target, until the pointer meets other boxes.
    const target = isSame && stack.includes(this.target) ? this.target : stack[0] ?? null;
    if (target === this.target) return;
    this.target = target;
    this.render();
  }

  // Until the pointer moves on, wherever the box is.
  hold(mark, at = this.restingAt) {
    Object.assign(this, { target: mark, restingAt: at, stack: [] });
    this.render();
  }

  press(event) {
    document.activeElement?.blur();
    const start = this.onScreen(event), grip = event.target.dataset.grip;
    this.aim(event);
    const kind = event.button !== 0 || this.panning ? "pan" : event.shiftKey || !this.target ? "draw" : grip ?? "move";
    this.gesture = { kind, start, from: this.inPhoto(start), origin: this.origin, mark: this.target, box: null };
    this.canvas.setPointerCapture(event.pointerId);
  }

  move(event) {
    const gesture = this.gesture;
    if (!gesture) return this.aim(event);
    const at = this.onScreen(event), to = this.inPhoto(at), moved = at.map((x, axis) => x - gesture.start[axis]);
    if (!gesture.box && distance(at, gesture.start) < CLICK_PX) return;
    if (gesture.kind === "pan") this.origin = gesture.origin.map((x, axis) => x + moved[axis]);
    else if (gesture.kind === "draw") gesture.box = ordered([...gesture.from, ...to]);
    else if (gesture.kind === "move") gesture.box = this.shifted(gesture.mark.box, moved.map(x => x / this.scale));
    else gesture.box = ordered(gesture.mark.box.map((x, side) => HANDLES[gesture.kind].includes(side) ? to[side % 2] : x));
    this.render();
  }

  release(event) {
    if (!this.gesture) return;
    this.move(event);
    const { kind, box, mark } = this.gesture, at = this.onScreen(event);
    this.gesture = null;
    if (kind !== "pan" && !box) this.click(at);
    else if (box && area(box) > 0) this.hold(kind === "draw" ? this.host.draw(box) : this.host.reshape(mark, box), at);
    this.host.idle();
  }

  // A second click in one place takes the next larger box, so that none is out of reach.
  click(at) {
    const stack = this.under(at), isAgain = this.clickedAt && distance(at, this.clickedAt) < CLICK_PX && this.clicked === this.target;
    const mark = isAgain ? stack[(stack.indexOf(this.target) + 1) % stack.length] : this.target;
    Object.assign(this, { target: mark ?? null, clicked: mark, clickedAt: at, stack, restingAt: null });
    if (mark) this.host.clicked(mark);
  }

  cancel() {
    Object.assign(this, { gesture: null, target: null, stack: [] });
    this.host.idle();
  }

  // Draw the eye to these boxes, whether they have just come or gone.
  flash(boxes) {
    this.flashing = boxes;
    clearTimeout(this.fading);
    this.fading = setTimeout(() => { this.flashing = []; this.render(); }, FLASH_MS);
  }

  render() {
    const place = box => {
      const [x, y, right, bottom] = box.map((value, side) => this.origin[side % 2] + value * this.scale);
      return { x, y, width: right - x, height: bottom - y };
    };
    for (const [name, value] of Object.entries(place([0, 0, ...this.size]))) this.image.setAttribute(name, value);
    const marks = this.host.marks(), gesture = this.gesture, names = [];
    if (!marks.includes(this.target)) this.target = null;
    if (this.target !== this.told) this.host.aimed(this.told = this.target);
    const target = gesture?.kind === "draw" ? null : this.target;
    const boxOf = mark => gesture?.box && gesture.kind !== "draw" && gesture.mark === mark ? gesture.box : mark.box;
    const shapes = this.host.ignored().map(box => svg("rect", { ...place(box), class: "ignored" }));
    for (const mark of marks) {
      const { colour, text, isLit } = this.host.style(mark), frame = place(boxOf(mark));
      shapes.push(svg("rect", { ...frame, stroke: colour, class: mark === target ? "box target" : isLit ? "box lit" : "box" }));
      // A name that is far wider than its box would hide the neighbours.
      if (mark !== target && frame.width < LETTER_PX / 2 * text.length) continue;
      const name = { x: frame.x + 2, y: Math.max(frame.y - 4, LINE_PX) }, right = name.x + LETTER_PX * text.length;
      while (names.some(other => Math.abs(other.y - name.y) < LINE_PX && other.x < right && name.x < other.right)) name.y += LINE_PX;
      names.push({ ...name, right });
      shapes.push(svg("text", { ...name, fill: colour }, text));
    }
    for (const mark of new Set([target, !gesture && this.clicked].filter(one => marks.includes(one)))) {
      const handles = this.handles(place(boxOf(mark)));
      for (const handle of handles) this.owners.set(handle, mark);
      shapes.push(...handles);
    }
    const outlines = [gesture?.kind === "draw" && gesture.box, this.rival].filter(Boolean);
    shapes.push(...outlines.map(box => svg("rect", { ...place(box), class: "outline" })));
    shapes.push(...this.flashing.map(box => svg("rect", { ...place(box), class: "changed" })));
    this.shapes.replaceChildren(...shapes);
    this.canvas.style.cursor = target ? "move" : "";
  }

  // A small box has only its corners, and those lie outside it, so that it can still be dragged.
  handles({ x, y, width, height }) {
    const isSmall = Math.min(width, height) < 3 * HANDLE_PX;
    return Object.entries(HANDLES).filter(([, sides]) => !isSmall || sides.length > 1).map(([name, sides]) => {
      const share = axis => sides.includes(axis) ? 0 : sides.includes(axis + 2) ? 1 : 0.5;
      const start = (from, side, axis) => from + share(axis) * side - HANDLE_PX * (isSmall ? 0.9 - 0.8 * share(axis) : 0.5);
      const corner = { x: start(x, width, 0), y: start(y, height, 1) };
      return svg("rect", { ...corner, width: HANDLE_PX, height: HANDLE_PX, class: "handle", "data-grip": name, cursor: `${name}-resize` });
    });
  }
}
