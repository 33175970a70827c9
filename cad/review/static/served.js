// The page that `cad review` serves: the same viewer, with editing, a ruler and the source's pixels.

import { App, setOn } from "../../outputs/report/static/app.js";
import { byId } from "../../outputs/report/static/elements.js";
import { Boxes } from "./boxes.js";
import { addEditingBar, cardControls, examControls } from "./controls.js";
import { Editor } from "./editor.js";
import { addRuler } from "./ruler.js";
import { Saver } from "./saver.js";
import { ServedSource } from "./source.js";
import { showConnection, showProblem, tell } from "./status.js";
import { addTiles } from "./tiles.js";

const WATCH_MS = 2000;
const READING_FILTER = ["Read?", ["read", "unread"], (row, choice) => row.is_read === (choice === "read")];

class ReviewApp extends App {
  constructor(source) {
    addEditingBar(source.about);
    super(source, { reading: READING_FILTER });
    this.saver = new Saver(this);
    this.editor = new Editor(this, this.saver);
    this.boxes = new Boxes(this, this.editor);
    addRuler(this, () => this.boxes.cancel());
    addTiles(this);
    this.keys.add([["blind", ["b"], "Hide the tool's results until an exam is read", () => this.toggleBlind()]]);
    byId("blind").disabled = this.about.blind;
    source.isBlind ||= new URLSearchParams(location.hash.slice(1)).has("blind");
    for (const [id, value] of Object.entries({ blind: source.isBlind, draw: false, ruler: false })) setOn(id, value);
  }

  examControls(exam) {
    return examControls(exam, this.editor);
  }

  cardControls(mark) {
    return cardControls(mark, this.editor, this.about.birads);
  }

  place() {
    return { ...super.place(), blind: this.source.isBlind && "on" };
  }

  draw() {
    super.draw();
    this.boxes.follow();
  }

  async toggleBlind() {
    if (this.about.blind) return;
    this.source.isBlind = !this.source.isBlind;
    setOn("blind", this.source.isBlind);
    await this.refresh();
    await this.open(this.key, this.image?.source);
  }

  // Follows a run that adds results, and other readers. A long list is fetched less often.
  async watch() {
    const start = performance.now();
    try {
      const isFirst = !this.source.allRows;
      const hasChanged = await this.source.catchUp();
      showConnection(null);
      if (isFirst) await this.start();
      else if (hasChanged) await this.refresh();
      if (!this.exam && this.key && !isFirst) await this.open(this.key);
      else if (hasChanged && !isFirst) await this.reloadWhenIdle();
    } catch (error) {
      showProblem(error);
    }
    setTimeout(() => this.watch(), WATCH_MS + Math.min(5 * (performance.now() - start), 10 * WATCH_MS));
  }

  // An edit that is under way must meet the server with what the reader saw, so that a conflict is noticed.
  async reloadWhenIdle() {
    const { exam } = this;
    if (!exam) return;
    const before = this.source.saving;
    // Otherwise the answer could be older than this page's own edit, and would take its place.
    await before;
    const fresh = await this.source.ask("api/exam", { key: exam.key });
    const isIdle = before === this.source.saving && !this.saver.pending && !this.boxes.draft;
    if (isIdle && this.saver.update(exam, fresh) && exam === this.exam)
      tell("This exam was changed elsewhere; this is how it stands now", "problem");
  }
}

const [about] = JSON.parse(byId("data").textContent);
new ReviewApp(new ServedSource(about, showProblem)).watch();
