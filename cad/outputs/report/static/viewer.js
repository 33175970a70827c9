
// The case view: pairs of right and left, CC before MLO.

const MOST_ZOOM = 40;
const MOST_PAIRS = 8;
const studies = new Map();
for (const entry of entries.filter(({ study, side }) => study && side)) {
  if (!studies.has(entry.study)) studies.set(entry.study, []);
  studies.get(entry.study).push(entry);
}

// Each pair is [right, left]. A repeated view starts a further pair.
function hanging(current) {
  const views = (current.side && studies.get(current.study)) || [current];
  if (views.length === 1) return [[current]];
  const pairs = [];
  for (const entry of views) {
    const place = entry.side === "R" ? 0 : 1;
    let pair = pairs.findLast(({ view, sides }) => view === entry.view && !sides[place]);
    if (!pair) pairs.push((pair = { view: entry.view, sides: [null, null] }));
    pair.sides[place] = entry;
  }
  const rank = ({ view }) => ["MLO", "CC"].indexOf(view);
  const hasOneSide = views.every((entry) => entry.side === current.side);
  const hung = pairs.sort((a, b) => rank(b) - rank(a)).map(({ sides }) => sides.filter((entry) => entry || !hasOneSide));
  // Some anonymisers give a whole archive one study.
  return hung.length > MOST_PAIRS ? [[current]] : hung;
}

class View {
  constructor(entry, isPaired) {
    this.entry = entry;
    this.isPaired = isPaired;
    this.node = html("div", { class: "view" });
    if (entry.pictures) this.addPicture();
    if (entry.reason) this.say(stateWord(entry.status), entry.reason);
    if (viewName(entry)) this.node.append(html("span", { class: "label" }, viewName(entry)));
  }

  say(...lines) {
    this.node.append(html("div", { class: "message" }, lines.map((line) => html("p", {}, line))));
  }

  addPicture() {
    const { image, pictures } = this.entry;
    const whole = picture(pictures.whole, [0, 0, image.width, image.height]);
    whole.addEventListener("error", () => this.say("The picture is missing: keep cad-report-pictures beside this page."));
    const heat = pictures.heat && svg("g", { class: "predicted" }, picture(pictures.heat, [0, 0, image.width, image.height]));
    this.marks = marksOf(this.entry);
    this.labels = this.marks.map(({ classes, name }) => svg("text", { class: classes, "text-anchor": "middle" }, name));
    this.moved = svg("g", {}, whole, heat, this.marks.map(markShape));
    this.canvas = svg("svg", { role: "img", "aria-label": `Mammogram ${viewName(this.entry)}` }, this.moved, this.labels);
    this.direction = isMirrored(this.entry) ? -1 : 1;
    this.node.append(this.canvas);
    this.canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      const { left, top } = this.node.getBoundingClientRect();
      this.zoom(2 ** (-Math.sign(event.deltaY) / 3), event.clientX - left, event.clientY - top);
    }, { passive: false });
    this.canvas.addEventListener("contextmenu", (event) => event.preventDefault());
    this.canvas.addEventListener("pointerdown", (event) => {
      this.last = event;
      this.canvas.setPointerCapture(event.pointerId);
    });
    this.canvas.addEventListener("pointermove", (event) => this.canvas.hasPointerCapture(event.pointerId) && this.drag(event));
  }

  drag(event) {
    const [right, down] = [event.clientX - this.last.clientX, event.clientY - this.last.clientY];
    this.last = event;
    if (event.buttons === 1) this.place(this.scale, this.x + right, this.y + down);
    else changeGreys(-down / 150, right / 150);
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
    this.show(this.entry.pictures.breast, scale, this.isPaired ? (this.entry.side === "R" ? 1 : -1) : 0);
  }

  zoom(factor, x = this.node.clientWidth / 2, y = this.node.clientHeight / 2) {
    const scale = Math.min(Math.max(this.scale * factor, this.fitted / 3), this.fitted * MOST_ZOOM);
    this.place(scale, x + ((this.x - x) * scale) / this.scale, y + ((this.y - y) * scale) / this.scale);
  }

  place(scale, x, y) {
    Object.assign(this, { scale, x, y });
    this.moved.setAttribute("transform", `translate(${x} ${y}) scale(${this.direction * scale} ${scale})`);
    // Labels stay outside the transform, so that they are never mirrored or enlarged.
    const taken = [];
    this.marks.forEach(({ box: [x0, y0, x1, y1], classes }, index) => {
      const label = this.labels[index];
      const [middle, half] = [x + (this.direction * scale * (x0 + x1)) / 2, label.getComputedTextLength() / 2 + 2];
      const isInView = middle > 0 && middle < this.node.clientWidth;
      const across = isInView ? Math.min(Math.max(middle, half), this.node.clientWidth - half) : middle;
      // Truth is labelled above and findings below. A label moves further out until it is free.
      let [down, outwards] = classes === "true" ? [y + scale * y0 - 6, -1] : [y + scale * y1 + 15, 1];
      const covers = (other) => Math.abs(other.across - across) < other.half + half && Math.abs(other.down - down) < 14;
      while (taken.some(covers)) down += 2 * outwards;
      taken.push({ across, down, half });
      label.setAttribute("x", across);
      label.setAttribute("y", down);
    });
  }
}

class Viewer {
  constructor(onPick) {
    this.onPick = onPick;
    this.views = [];
    this.pairs = [];
    new ResizeObserver(() => this.fit()).observe(byId("views"));
  }

  show(current, isSingle) {
    const hung = current ? (isSingle ? [[current]] : hanging(current)) : [];
    const shown = hung.flat().filter((entry) => entry);
    const isSame = shown.length === this.views.length && shown.every((entry, index) => entry === this.views[index].entry);
    if (!isSame) this.hang(hung);
    this.current = this.views.find((view) => view.entry === current);
    for (const view of this.views) view.node.classList.toggle("current", view === this.current);
  }

  hang(hung) {
    this.pairs = hung.map((pair) => pair.map((entry) => entry && new View(entry, pair.length > 1)));
    this.views = this.pairs.flat().filter((view) => view);
    for (const view of this.views) view.node.addEventListener("pointerdown", () => this.onPick(view.entry));
    const absent = () => html("div", { class: "view" }, html("div", { class: "message" }, "No such view"));
    byId("views").replaceChildren(...this.pairs.map((pair) => html("div", { class: "pair" }, pair.map((view) => view?.node ?? absent()))));
    this.fit();
  }

  fit() {
    const { clientWidth, clientHeight, style } = byId("views");
    // A breast is about half as wide as it is high. Take the grid that shows it largest.
    const pairWidth = Math.max(1, ...this.pairs.map((pair) => pair.length)) / 2;
    const size = (columns) => Math.min(clientWidth / columns / pairWidth, clientHeight / Math.ceil(this.pairs.length / columns));
    const columns = this.pairs.map((_, index) => index + 1).reduce((best, other) => (size(other) > size(best) ? other : best), 1);
    style.gridTemplateColumns = `repeat(${columns}, minmax(0, 1fr))`;
    for (const pair of this.pairs) {
      const views = pair.filter((view) => view?.canvas);
      // Both breasts get one scale, or a difference in size would vanish.
      const millimetres = (view) => (views.every(({ entry }) => entry.image.pixel_mm) ? view.entry.image.pixel_mm : 1 / view.entry.image.height);
      const shared = Math.min(...views.map((view) => view.scaleFor(view.entry.pictures.breast) / millimetres(view)));
      for (const view of views) view.fit(shared * millimetres(view));
    }
  }
}

function changeGreys(brighter = 0, harder = 0) {
  for (const [id, change] of [["brightness", brighter], ["contrast", harder]]) {
    byId(id).valueAsNumber += change;
    document.body.style.setProperty(`--${id}`, 2 ** byId(id).valueAsNumber);
  }
}
