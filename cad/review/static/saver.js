// Sends edits to the server one after the other, and keeps what undoes them.

import { byId } from "../../outputs/report/static/elements.js";
import { showConnection, tell } from "./status.js";

export const editableImages = (exam) => exam?.images.filter((image) => image.marks) ?? [];

const revisionsOf = (exam) =>
  Object.fromEntries(editableImages(exam).map(({ sha256, revision }) => [sha256, revision]));
const areAlike = (one, other) => JSON.stringify(one) === JSON.stringify(other);
const lookOf = (exam) =>
  exam.images.map(({ sha256, pictures, side, view, status }) => [sha256, pictures, side, view, status]);

export class Saver {
  constructor(app) {
    // `written` holds each exam's revisions after this page's last edit of it.
    Object.assign(this, { app, source: app.source, pending: 0, failures: 0, undos: [], redos: [], written: new Map() });
    addEventListener("beforeunload", (event) => this.pending && event.preventDefault());
  }

  // `makeChange` is called when its turn comes, so that it builds on the edits before it.
  save(exam, makeChange, onSaved) {
    this.enqueue(exam, async () => {
      const before = revisionsOf(exam);
      if (!areAlike(before, this.written.get(exam.key))) this.forget(exam.key);
      await this.send(exam, before, makeChange());
      this.undos.push({ key: exam.key, revisions: before });
      this.redos = [];
      onSaved?.();
    });
  }

  undo() {
    this.restore("undos", "redos", "Undone and saved");
  }

  redo() {
    this.restore("redos", "undos", "Redone and saved");
  }

  restore(from, to, done) {
    this.enqueue(null, async () => {
      if (!this[from].length) return `Nothing to ${from.slice(0, -1)}`;
      const { key, revisions } = this[from].at(-1);
      const seen = this.written.get(key);
      try {
        await this.send(this.app.exam?.key === key ? this.app.exam : { key }, seen, { action: "restore", revisions });
      } catch (error) {
        if (error.status === 409) this.forget(key);
        throw error;
      }
      this[from].pop();
      this[to].push({ key, revisions: seen });
      if (this.app.key !== key) this.app.open(key);
      return done;
    });
  }

  // An undo must not take back what someone else did since.
  forget(key) {
    for (const stack of ["undos", "redos"]) this[stack] = this[stack].filter((step) => step.key !== key);
  }

  enqueue(exam, work) {
    const { failures } = this;
    this.pending += 1;
    tell("Saving…");
    this.source.saving = this.source.saving.then(async () => {
      try {
        // What waited behind a failed edit was made on the same mistaken view.
        if (failures !== this.failures) return;
        const done = await work();
        if (this.pending === 1) tell(done ?? "Saved", "saved");
      } catch (error) {
        await this.explain(error, exam);
        this.failures += 1;
      } finally {
        this.pending -= 1;
      }
    });
  }

  async send(exam, seen, change) {
    const reader = byId("reader").value.trim();
    if (!reader) throw new Error("enter your name first");
    const saved = await this.source.ask("api/edits", {}, { exam: exam.key, reader, seen, change });
    this.written.set(exam.key, revisionsOf(saved));
    showConnection(null);
    if (exam.images) this.update(exam, saved);
    if (this.source.readKeys.has(saved.key) === Boolean(saved.read)) return;
    this.source.readKeys[saved.read ? "add" : "delete"](saved.key);
    await this.app.refresh();
  }

  async explain(error, exam) {
    showConnection(error);
    const where = exam && exam !== this.app.exam ? ` (exam ${exam.key})` : "";
    if (error.status === 409) await this.reload().catch(showConnection);
    tell(`Not saved${where}: ${error.message}${error.status === 409 ? "; this is how it stands now" : ""}`, "problem");
    this.app.draw();
  }

  // Shows the open exam as the server has it now.
  async reload() {
    const { exam } = this.app;
    if (exam) this.update(exam, await this.source.ask("api/exam", { key: exam.key }));
  }

  // The images stay the same objects if they look the same, so that the zoom stays too. Tells whether any changed.
  update(exam, fresh) {
    const { app } = this;
    const shown = this.source.shown(fresh);
    if (areAlike(exam, shown)) return false;
    const before = JSON.stringify(exam);
    const place = exam.images.indexOf(app.image);
    if (areAlike(lookOf(exam), lookOf(shown)))
      shown.images = exam.images.map((image, index) => Object.assign(image, shown.images[index]));
    delete exam.isBlinded;
    Object.assign(exam, shown);
    if (exam === app.exam) {
      app.image = exam.images[place] ?? exam.images[0];
      app.draw();
    }
    // Blinding leaves keys behind that the server never sends, so a difference from `shown` is not yet a change.
    return JSON.stringify(exam) !== before;
  }
}
