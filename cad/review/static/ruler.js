// Measures a distance on a view. It is not saved.

import { isOn, setOn } from "../../outputs/report/static/app.js";
import { svg } from "../../outputs/report/static/elements.js";
import { addOverlay, directionIn, MOVE_KEYS, pointInImage, STRETCH_KEYS } from "./handles.js";
import { tell } from "./status.js";

// In screen pixels.
const FIRST_REACH = 40;
const KEY_STEP = 4;

function lengthOf({ image, from, to }) {
  const pixels = Math.hypot(to[0] - from[0], to[1] - from[1]);
  return image.image.pixel_mm
    ? `${(pixels * image.image.pixel_mm).toFixed(1)} mm`
    : `${Math.round(pixels)} px (no pixel size is known)`;
}

function rulerShapes(view, line) {
  const [[x1, y1], [x2, y2]] = [view.toScreen(line.from), view.toScreen(line.to)];
  const ends = [svg("circle", { cx: x1, cy: y1, r: 2.5 }), svg("circle", { cx: x2, cy: y2, r: 2.5 })];
  const label = svg("text", { x: (x1 + x2) / 2, y: Math.min(y1, y2) - 10, "text-anchor": "middle" }, lengthOf(line));
  return [svg("line", { x1, y1, x2, y2 }), ends, label];
}

export function addRuler(app, onStart) {
  let line = null;
  const redraw = addOverlay(app.viewer, "ruler", (view) => line?.image === view.image && rulerShapes(view, line));

  function lay(view) {
    const [x, y] = view.middle;
    line = { image: view.image, from: view.toImage([x - FIRST_REACH, y]), to: view.toImage([x + FIRST_REACH, y]) };
  }

  function toggle() {
    onStart();
    setOn("ruler", !isOn("ruler"));
    if (isOn("ruler") && app.viewer.current?.canvas) lay(app.viewer.current);
    tell(
      isOn("ruler") ? "Drag to measure. Or move the ruler with Shift and the arrows, and its end with Alt too." : "",
    );
    redraw();
  }

  function nudge(key, ends) {
    const view = app.viewer.current;
    if (!isOn("ruler") || !view?.canvas) return false;
    if (line?.image !== view.image) lay(view);
    const step = directionIn(view, key).map((sign) => (sign * KEY_STEP) / view.scale);
    for (const end of ends) line[end] = line[end].map((value, axis) => value + step[axis]);
    return redraw();
  }

  app.viewer.tools.push((view, first) => {
    const from = pointInImage(view, first);
    const move = (event) => {
      line = { image: view.image, from, to: pointInImage(view, event) };
      redraw();
    };
    return isOn("ruler") && { move };
  });
  app.keys.add([
    ["ruler", ["u"], "Ruler; the keys for a box move it and its end", toggle],
    [null, MOVE_KEYS, null, (key) => nudge(key, ["from", "to"])],
    [null, STRETCH_KEYS, null, (key) => nudge(key, ["to"])],
    [null, ["escape"], null, () => isOn("ruler") && toggle()],
  ]);
}
