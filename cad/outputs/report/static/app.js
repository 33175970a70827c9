// Ties the parts together, and keeps the reader's place in the page's address.
//
// A source has `about`, `rows()`, `exam(key)` and `address(path)` for a picture. The two in the middle may be promises.

import { viewingActions } from "./actions.js";
import { showDetails } from "./details.js";
import { byId, present } from "./elements.js";
import { COMMON_FILTERS, ERROR_FILTER, Filters, nameMatches } from "./filters.js";
import { resetGreys } from "./greys.js";
import { showHeader } from "./header.js";
import { Keys } from "./keys.js";
import { marksOf, surroundings } from "./marks.js";
import { hanging, Viewer } from "./viewer.js";
import { Worklist } from "./worklist.js";

export const isOn = (id) => byId(id).getAttribute("aria-pressed") === "true";

export function setOn(id, value) {
  byId(id).setAttribute("aria-pressed", value);
  document.body.classList.toggle(`no-${id}`, !value);
}

const cycled = (items, place, step) => items.at(place < 0 ? Math.min(step, 0) : (place + step) % items.length);

export class App {
  constructor(source, moreFilters = {}) {
    Object.assign(this, { source, about: source.about, rows: [], exam: null, image: null, chosenId: null });
    const kinds = { ...COMMON_FILTERS, ...(this.about.hit_rule && { errors: ERROR_FILTER }), ...moreFilters };
    this.filters = new Filters(kinds, () => this.filter());
    this.worklist = new Worklist((row) => this.open(row.key));
    this.viewer = new Viewer(source, (image) => image !== this.image && this.showImage(image));
    this.keys = new Keys();
    this.keys.add(viewingActions(this));
    byId("truth").hidden = !this.about.hit_rule;
    setOn("map", false);
  }

  // The served viewer puts its controls here.
  cardControls() {}
  examControls() {}

  async start() {
    await this.loadRows();
    this.followAddress();
    addEventListener("hashchange", () => this.followAddress());
  }

  async loadRows() {
    this.rows = await this.source.rows();
    showHeader(this.rows, this.about, (choices) => this.showOnly(choices));
  }

  followAddress() {
    const { exam, image, ...choices } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
    const holdsImage = ({ files }) => files.some((file) => file === image || file.endsWith(`/${image}`));
    this.filters.chosen = choices;
    this.wanted = exam ?? (image && this.rows.find(holdsImage)?.key);
    this.key = undefined;
    this.filter(image);
  }

  place() {
    return { ...this.filters.chosen, exam: this.wanted, image: this.exam?.images.length > 1 && this.image.source };
  }

  writeAddress() {
    history.replaceState(
      null,
      "",
      `#${new URLSearchParams(Object.entries(this.place()).filter(([, value]) => value))}`,
    );
  }

  showOnly(choices) {
    this.filters.chosen = { order: this.filters.chosen.order, ...choices };
    this.filter();
  }

  // The open exam stays if it passes, and comes back after a filter that nothing passed.
  filter(source) {
    const listed = this.filters.applied(this.rows);
    this.worklist.list(listed, this.rows.length);
    const key = (listed.find((row) => row.key === this.wanted) ?? listed[0])?.key ?? null;
    if (key !== this.key) return this.open(key, source);
    this.worklist.highlight(key);
    return this.writeAddress();
  }

  // After the rows have changed under the reader, who stays where they are.
  async refresh() {
    await this.loadRows();
    if (!this.rows.some(({ key }) => key === this.key)) return this.filter();
    this.worklist.list(this.filters.applied(this.rows, this.key), this.rows.length);
    return this.worklist.highlight(this.key, false);
  }

  step(by) {
    const row = this.worklist.neighbour(by);
    if (row && row.key !== this.key) this.open(row.key);
  }

  async open(key, source) {
    this.key = key;
    this.wanted = key ?? this.wanted;
    this.worklist.highlight(key);
    const exam = key === null ? null : await this.source.exam(key);
    if (key !== this.key) return;
    // A zoom to a mark ends with its exam.
    if (this.isZoomed) this.leaveZoom();
    Object.assign(this, { exam, chosenId: null });
    this.image = exam && this.firstImage(source);
    this.draw();
    byId("panel").scrollTop = 0;
  }

  // The image that the address or the search names, else one that was not read, else the most suspicious.
  firstImage(source) {
    const { images } = this.exam;
    const { search, status } = this.filters.chosen;
    const sought =
      search && !nameMatches(this.exam.key, search) ? images.filter((image) => nameMatches(image.source, search)) : [];
    return (
      images.find((image) => image.source === source || image.source.endsWith(`/${source}`)) ??
      (sought.length === 1 ? sought[0] : null) ??
      images.find((image) => image.status === status) ??
      images.find((image) => image.is_missed) ??
      this.bySuspicion(images.filter((image) => image.status === "analysed"))[0] ??
      images[0]
    );
  }

  bySuspicion(images) {
    return images.toSorted((a, b) => b.suspicion - a.suspicion);
  }

  draw() {
    const { exam, image } = this;
    byId("map").hidden = !exam?.images.some(({ pictures }) => pictures?.cancer_map);
    this.viewer.show(exam, image, isOn("single"), this.chosenId);
    showDetails(this);
    this.writeAddress();
  }

  // The images whose marks have cards: those that hang together, or the current one if it hangs alone.
  imagesInUse() {
    const together = present(hanging(this.exam));
    return together.includes(this.image) ? together : [this.image];
  }

  marks() {
    return this.exam ? this.bySuspicion(this.imagesInUse()).flatMap(marksOf) : [];
  }

  isChosen({ image, id }) {
    return image === this.image && id === this.chosenId;
  }

  chosenMark() {
    return this.marks().find((mark) => this.isChosen(mark));
  }

  showImage(image) {
    Object.assign(this, { image, chosenId: null });
    this.draw();
  }

  stepImage(by) {
    if (!this.exam) return;
    const images = [...new Set(present(hanging(this.exam), this.exam.images))];
    this.showImage(cycled(images, images.indexOf(this.image), by));
  }

  stepMark(by) {
    const marks = this.marks();
    if (marks.length)
      this.zoomTo(
        cycled(
          marks,
          marks.findIndex((mark) => this.isChosen(mark)),
          by,
        ),
      );
  }

  choose({ image, id }) {
    Object.assign(this, { image, chosenId: id });
    this.draw();
    byId("details").querySelector(".card[aria-current=true]")?.scrollIntoView({ block: "nearest" });
  }

  // A mark gets the whole viewer, not its view's narrow strip.
  zoomTo(mark) {
    this.isZoomed ||= !isOn("single");
    setOn("single", true);
    this.choose(mark);
    if (this.viewer.current.canvas) this.viewer.current.show(surroundings(mark, 1.5));
  }

  leaveZoom() {
    this.isZoomed = false;
    setOn("single", false);
  }

  showAll() {
    this.leaveZoom();
    this.showImage(this.image);
    this.viewer.fit();
  }

  toggle(id) {
    setOn(id, !isOn(id));
    if (id !== "single") return;
    this.isZoomed = false;
    this.draw();
  }

  reset() {
    resetGreys();
    for (const id of ["marks", "truth"]) setOn(id, true);
    if (this.isZoomed) this.showAll();
    else this.viewer.fit();
  }
}
