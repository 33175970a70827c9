// One image with its marks, zoomed and panned. It sends `placed` whenever the image has moved on the screen.

import { clamped, html, present, spelled, stateWord, svg, viewName } from "./elements.js";
import { changeGreys } from "./greys.js";
import { isMirrored, markShape, marksOf, picture, wholeBox } from "./marks.js";

const MOST_ZOOM = 40;
const LABEL_HEIGHT = 14;
const DRAG_PER_DOUBLING = 150;
// In the wheel's units: pixels, lines and pages. One notch of a mouse is about 100 pixels or 3 lines.
const WHEEL_PER_DOUBLING = [300, 9, 3];

const overlap = (one, other) => one[0] < other[2] && other[0] < one[2] && one[1] < other[3] && other[1] < one[3];

export class View {
  constructor(image, viewer, isPaired) {
    Object.assign(this, { image, viewer, isPaired, marks: [] });
    this.node = html("div", { class: `view ${image.status}` });
    if (image.pictures) this.addPicture();
    if (image.reason)
      this.say(stateWord(image.status, `${image.status}: not analysed`), spelled(image.source), image.reason);
    else if (!image.pictures) this.say("No picture was kept of this image.");
    this.node.append(...present(viewName(image) && html("span", { class: "label" }, viewName(image))));
  }

  say(...lines) {
    this.node.append(
      html(
        "div",
        { class: "message" },
        lines.map((line) => html("p", {}, line)),
      ),
    );
  }

  addPicture() {
    const { pictures } = this.image;
    const whole = wholeBox(this.image);
    const address = (path) => this.viewer.source.address(path);
    const error = () => this.say("The picture is missing: keep cad-report-pictures beside this page.");
    this.greys = svg("g", { class: "greys" }, picture(address(pictures.whole), whole, { error }));
    this.shapes = svg("g", {});
    this.labels = svg("g", {});
    this.moved = svg(
      "g",
      {},
      this.greys,
      pictures.heat && picture(address(pictures.heat), whole, { class: "predicted heat" }),
      pictures.cancer_map && picture(address(pictures.cancer_map.path), pictures.cancer_map.box, { class: "map" }),
      this.shapes,
    );
    const listeners = {
      contextmenu: (event) => event.preventDefault(),
      pointerdown: (event) => this.press(event),
      pointermove: (event) => this.gesture?.move(event),
      lostpointercapture: (event) => this.release(event),
    };
    this.canvas = svg(
      "svg",
      { role: "img", "aria-label": `Mammogram ${viewName(this.image)}`, ...listeners },
      this.moved,
      this.labels,
    );
    this.canvas.addEventListener("wheel", (event) => this.turnWheel(event), { passive: false });
    this.direction = isMirrored(this.image) ? -1 : 1;
    this.node.append(this.canvas);
  }

  showMarks(chosenId) {
    if (!this.canvas) return;
    this.marks = marksOf(this.image);
    // Where a reader has moved a mark, the tool's own stays faintly in sight.
    const former = this.marks.filter(({ own, finding }) => own && finding && String(own.box) !== String(finding.box));
    this.shapes.replaceChildren(
      ...former.map(({ finding }) => markShape({ ...finding, classes: "predicted former" })),
      ...this.marks.map((mark) =>
        markShape({ ...mark, classes: `${mark.classes} ${mark.id === chosenId ? "chosen" : ""}` }),
      ),
    );
    this.labels.replaceChildren(
      ...this.marks.map(({ classes, label }) => svg("text", { class: classes, "text-anchor": "middle" }, label)),
    );
    if (this.scale) this.place(this.scale, this.x, this.y);
  }

  // A gesture has `move` and may have `end`. The viewer's tools get the first chance at the left button.
  press(event) {
    this.canvas.setPointerCapture(event.pointerId);
    this.gesture = (event.button === 0 && this.viewer.toolGesture(this, event)) || this.dragging(event);
  }

  release(event) {
    const { gesture } = this;
    this.gesture = null;
    gesture?.end?.(event);
  }

  dragging(first) {
    let last = first;
    const move = (event) => {
      const [right, down] = [event.clientX - last.clientX, event.clientY - last.clientY];
      last = event;
      if (first.button === 2) changeGreys(-down / DRAG_PER_DOUBLING, right / DRAG_PER_DOUBLING);
      else this.pan(right, down);
    };
    return { move };
  }

  turnWheel(event) {
    event.preventDefault();
    const doublings = clamped(-event.deltaY / WHEEL_PER_DOUBLING[event.deltaMode], -1, 1);
    this.zoom(2 ** doublings, this.pointer(event));
  }

  // Screen points count from the view's top-left corner.
  pointer(event) {
    const { left, top } = this.node.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  get middle() {
    return [this.node.clientWidth / 2, this.node.clientHeight / 2];
  }

  toScreen([x, y]) {
    return [this.x + this.direction * this.scale * x, this.y + this.scale * y];
  }

  toImage([x, y]) {
    return [(x - this.x) / (this.direction * this.scale), (y - this.y) / this.scale];
  }

  boxOnScreen([x0, y0, x1, y1]) {
    const [[one, top], [other, bottom]] = [this.toScreen([x0, y0]), this.toScreen([x1, y1])];
    return [Math.min(one, other), top, Math.max(one, other), bottom];
  }

  scaleFor([x0, y0, x1, y1]) {
    return Math.min(this.node.clientWidth / (x1 - x0), this.node.clientHeight / (y1 - y0));
  }

  // `lean` is 1 to put the box against the right edge, and -1 against the left.
  show(box, scale = this.scaleFor(box), lean = 0) {
    const [x0, y0, x1, y1] = box;
    const { clientWidth: width, clientHeight: height } = this.node;
    const middle = width / 2 + (lean * (width - scale * (x1 - x0))) / 2;
    this.place(scale, middle - (this.direction * scale * (x0 + x1)) / 2, (height - scale * (y0 + y1)) / 2);
  }

  fit(scale) {
    this.fitted = scale;
    const lean = this.isPaired ? ({ R: 1, L: -1 }[this.image.side] ?? 0) : 0;
    this.show(this.image.pictures.breast, scale, lean);
  }

  pan(right, down) {
    this.place(this.scale, this.x + right, this.y + down);
  }

  zoom(factor, [x, y] = this.middle) {
    const scale = clamped(this.scale * factor, this.fitted / 3, this.fitted * MOST_ZOOM);
    this.place(scale, x + ((this.x - x) * scale) / this.scale, y + ((this.y - y) * scale) / this.scale);
  }

  place(scale, x, y) {
    Object.assign(this, { scale, x, y });
    this.moved.setAttribute("transform", `translate(${x} ${y}) scale(${this.direction * scale} ${scale})`);
    this.placeLabels();
    this.node.dispatchEvent(new CustomEvent("placed", { bubbles: true, detail: this }));
  }

  // Labels stay outside the transform, so that they are never mirrored or enlarged.
  placeLabels() {
    const width = this.node.clientWidth;
    const boxes = this.marks.map(({ box }) => this.boxOnScreen(box));
    const taken = [...boxes];
    this.marks.forEach(({ isTruth }, place) => {
      const [label, [x0, y0, x1, y1]] = [this.labels.children[place], boxes[place]];
      const half = label.getComputedTextLength() / 2 + 2;
      const across = x1 > 0 && x0 < width ? clamped((x0 + x1) / 2, half, width - half) : (x0 + x1) / 2;
      const areaAt = (top) => [across - half, top, across + half, top + LABEL_HEIGHT];
      const isFree = (top) => !taken.some((other) => overlap(other, areaAt(top)));
      // The nearest place that covers no mark and no label. Truth prefers above, and findings below.
      let top;
      for (let gap = 3; top === undefined; gap += 3) {
        const [above, below] = [y0 - LABEL_HEIGHT - gap, y1 + gap];
        top = (isTruth ? [above, below] : [below, above]).find(isFree);
      }
      taken.push(areaAt(top));
      label.setAttribute("x", across);
      label.setAttribute("y", top + LABEL_HEIGHT - 3);
    });
  }
}
