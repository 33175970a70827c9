// Draws, moves and resizes boxes, with the pointer or the keys.

import { isOn, setOn } from "../../outputs/report/static/app.js";
import {
  addOverlay,
  boxWithHandles,
  directionIn,
  fixedCorner,
  isInside,
  MOVE_KEYS,
  ordered,
  pointInImage,
  shifted,
  STRETCH_KEYS,
} from "./handles.js";
import { tell } from "./status.js";

const SMALLEST_DRAG = 3; // screen pixels; less is a click
const SMALLEST_SIDE = 4; // image pixels
const NEW_BOX_REACH = 20; // screen pixels
const KEY_PAUSE_MS = 500;

const areaOf = ({ box: [x0, y0, x1, y1] }) => (x1 - x0) * (y1 - y0);

export class Boxes {
  constructor(app, editor) {
    // `draft` is a box that is not saved yet: its exam, its image, the box, and the mark's id unless it is new.
    Object.assign(this, { app, editor, draft: null });
    this.redraw = addOverlay(app.viewer, "handles", (view) => {
      const { image, box } = this.draft ?? app.chosenMark() ?? {};
      return image === view.image && (this.draft || editor.chosen()) && boxWithHandles(view, box);
    });
    app.viewer.tools.push((view, event) => this.gesture(view, event));
    app.keys.add([
      [
        "draw",
        ["d"],
        "Draw a box: drag, or place it with the keys",
        () => (isOn("draw") ? this.cancel() : this.begin()),
      ],
      [null, ["enter"], "Keep the box that is being drawn", () => isOn("draw") && this.commit()],
      [null, ["escape"], "Drop the box that is being drawn", () => Boolean(this.draft) && this.cancel()],
      [null, MOVE_KEYS, "Move the box or the chosen mark", (key) => this.nudge(key, false)],
      [null, STRETCH_KEYS, "Widen, narrow, heighten or flatten it", (key) => this.nudge(key, true)],
    ]);
    // A mark that was moved with the keys is saved after a pause, or before whatever the reader does next.
    const isNudge = ({ key, shiftKey }) =>
      ["Shift", "Alt", "Escape"].includes(key) || (shiftKey && key?.startsWith("Arrow"));
    for (const kind of ["keydown", "pointerdown"])
      addEventListener(kind, (event) => this.pause && !isNudge(event) && this.commit(), true);
    addEventListener("beforeunload", (event) => this.pause && event.preventDefault());
  }

  // The draft of a new box goes with its view.
  follow() {
    if (isOn("draw") && this.draft?.image !== this.app.image) {
      if (this.draft?.exam === this.app.exam && this.app.image.marks) this.begin();
      else this.cancel();
    }
  }

  begin() {
    const { exam, image, viewer } = this.app;
    const view = viewer.current;
    if (!image?.marks || !view.canvas)
      return tell("Marks can be drawn only on a mammogram that was analysed.", "problem");
    const [[x, y], reach] = [view.toImage(view.middle), NEW_BOX_REACH / view.scale];
    this.draft = { exam, image, box: shifted([x - reach, y - reach, x + reach, y + reach], [0, 0], image.image) };
    for (const id of ["draw", "marks"]) setOn(id, true);
    setOn("ruler", false);
    tell("Drag a box. Or move this one with Shift and the arrows, size it with Alt too, and press Enter.");
    this.editor.prepare(image);
    return this.redraw();
  }

  cancel() {
    this.end();
    tell("");
    this.redraw();
  }

  end() {
    clearTimeout(this.pause);
    this.draft = this.pause = null;
    setOn("draw", false);
  }

  commit() {
    const { draft } = this;
    this.end();
    if (draft) this.editor.saveBox(draft);
  }

  nudge(key, stretches) {
    const mark = this.editor.chosen();
    const view = this.app.viewer.current;
    if (!view?.canvas || !(this.draft || mark)) return false;
    if (!this.draft) this.editor.prepare(mark.image);
    const draft = (this.draft ??= { exam: this.app.exam, image: mark.image, id: mark.id, box: mark.box });
    const [x0, y0, x1, y1] = draft.box;
    // A new box has far to go, and a mark only needs correcting.
    const step = Math.max(x1 - x0, y1 - y0) / (draft.id || stretches ? 16 : 3);
    const [right, down] = directionIn(view, key).map((sign) => sign * step);
    const [wider, higher] = [right * view.direction, -down];
    const box = stretches
      ? [x0 - wider, y0 - higher, x1 + wider, y1 + higher]
      : shifted(draft.box, [right, down], draft.image.image);
    if (Math.min(box[2] - box[0], box[3] - box[1]) >= SMALLEST_SIDE) draft.box = box;
    if (draft.id) {
      tell("Saving…");
      clearTimeout(this.pause);
      this.pause = setTimeout(() => this.commit(), KEY_PAUSE_MS);
    }
    return this.redraw();
  }

  gesture(view, event) {
    const { image } = view;
    if (!image.marks || !isOn("marks") || isOn("ruler")) return null;
    const start = pointInImage(view, event);
    const spanFrom = (corner) => (point) => ordered([...corner, ...point]);
    if (isOn("draw")) return this.dragging(view, event, undefined, spanFrom(start));
    const chosen = this.editor.chosen();
    const corner = chosen && fixedCorner(view, chosen.box, event);
    if (corner) return this.dragging(view, event, chosen.id, spanFrom(corner));
    const [pressed] = view.marks
      .filter(({ id, box }) => id !== "focus" && isInside(view, box, event))
      .toSorted((a, b) => areaOf(a) - areaOf(b));
    if (pressed && pressed.id === chosen?.id) {
      return this.dragging(view, event, chosen.id, ([x, y]) =>
        shifted(chosen.box, [x - start[0], y - start[1]], image.image),
      );
    }
    if (pressed) this.app.choose(pressed);
    return null;
  }

  dragging(view, first, id, boxAt) {
    let hasMoved = false;
    this.editor.prepare(view.image);
    const move = (event) => {
      hasMoved ||= Math.hypot(event.clientX - first.clientX, event.clientY - first.clientY) >= SMALLEST_DRAG;
      if (hasMoved) this.draft = { exam: this.app.exam, image: view.image, id, box: boxAt(pointInImage(view, event)) };
      this.redraw();
    };
    return { move, end: () => hasMoved && this.commit() };
  }
}
