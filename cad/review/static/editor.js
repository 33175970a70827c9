// What a reader can say about a mark and about an exam.

import { counted } from "../../outputs/report/static/elements.js";
import { LESION_TYPES } from "../../outputs/report/static/filters.js";
import { marksOf } from "../../outputs/report/static/marks.js";
import { editableImages } from "./saver.js";
import { tell } from "./status.js";

export const PATHOLOGIES = [null, "benign", "malignant"];

const following = (choices, current) => choices[(choices.indexOf(current) + 1) % choices.length];

export const openMarks = (exam) =>
  editableImages(exam)
    .flatMap(marksOf)
    .filter(({ finding, own }) => finding && !own);

export class Editor {
  constructor(app, saver) {
    Object.assign(this, { app, saver, prepared: null });
    const onChosen = (fieldsFor) => (key) => this.changeChosen((mark) => fieldsFor(mark, key));
    // A second 4 steps through 4a, 4b and 4c.
    const birads = ({ own }, key) =>
      following(
        app.about.birads.filter((one) => one.startsWith(key)),
        own?.birads,
      ) ?? null;
    app.keys.add([
      [null, ["a"], "Accept the chosen mark", onChosen(() => ({}))],
      [null, ["x", "delete"], "Reject it, or delete a drawn one", onChosen(() => ({ decision: "rejected" }))],
      [
        null,
        ["shift+a", "shift+x"],
        "Accept or reject all open marks",
        (key) => this.decideOpen(key === "shift+a" ? "accepted" : "rejected"),
      ],
      [null, ["y"], "Next type", onChosen(({ type }) => ({ type: following(LESION_TYPES, type) }))],
      [
        null,
        ["g"],
        "Next pathology",
        onChosen(({ own }) => ({ pathology: following(PATHOLOGIES, own?.pathology ?? null) })),
      ],
      [
        null,
        ["2", "3", "4", "5", "6", "0"],
        "BI-RADS; 4 again for 4a to 4c, 0 for none",
        onChosen((mark, key) => ({ birads: birads(mark, key) })),
      ],
      [null, ["f", "shift+f"], "Mark the exam as read, or as unread", (key) => this.setRead(key === "f")],
      ["undo", ["z", "ctrl+z"], "Undo", () => saver.undo()],
      ["redo", ["shift+z", "ctrl+shift+z", "ctrl+y"], "Redo", () => saver.redo()],
    ]);
  }

  // While the next exam is on its way, a key must not act on the one that is still in sight.
  get exam() {
    return this.app.exam?.key === this.app.key ? this.app.exam : null;
  }

  chosen() {
    const mark = this.exam && this.app.chosenMark();
    return mark?.image.marks && mark.id !== "focus" ? mark : null;
  }

  // Has the server read the image and run the detector, while the reader is still dragging.
  prepare(image) {
    if (image === this.prepared) return;
    this.prepared = image;
    this.app.source.ask("api/prepare", { exam: this.app.exam.key, image: image.sha256 }).catch(() => {});
  }

  // A box that is still being saved becomes the chosen mark, and the keys that follow it are meant for it.
  changeChosen(fieldsFor) {
    const mark = this.drawn?.exam === this.exam ? this.drawn : this.chosen();
    if (mark) this.change(mark, fieldsFor);
    else tell("Choose a mark first: press N, or click on it.", "problem");
  }

  change(mark, fieldsFor) {
    const { exam } = this.app;
    this.saver.save(exam, () => {
      const image = exam.images.find(({ sha256 }) => sha256 === mark.image.sha256);
      const now = image && marksOf(image).find(({ id }) => id === mark.id);
      if (!now) throw new Error("that mark is gone");
      return { action: "mark", image: image.sha256, id: now.id, ...fieldsFor(now) };
    });
  }

  saveBox({ exam, image, id, box }) {
    const drawn = (this.drawn = id ? null : { exam, image });
    let known;
    const makeChange = () => {
      known = image.marks.map((mark) => mark.id);
      return { action: "mark", image: image.sha256, id, box };
    };
    this.saver.save(exam, makeChange, () => {
      if (!drawn) return;
      drawn.id = image.marks.find((mark) => mark.own && !known.includes(mark.id))?.id;
      if (this.app.image === image) this.app.choose(drawn);
    });
    this.app.source.saving.then(() => this.drawn === drawn && (this.drawn = null));
  }

  decideOpen(decision) {
    const { exam } = this;
    if (!openMarks(exam).length) return tell("No mark is open.");
    return this.saver.save(exam, () => {
      const ids = {};
      for (const { image, id } of openMarks(exam)) (ids[image.sha256] ??= []).push(id);
      return { action: "decide open", decision, ids };
    });
  }

  setRead(isRead) {
    const { exam } = this;
    if (!exam) return;
    this.saver.save(exam, () => {
      const open = openMarks(exam);
      if (isRead && open.length)
        throw new Error(
          `${counted(open.length, "mark is", "marks are")} still open: accept or reject each, or all with Shift+A or Shift+X`,
        );
      return { action: !isRead ? "unread" : exam.isBlinded ? "read blind" : "read" };
    });
  }
}
