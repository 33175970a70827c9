// What is drawn over a view while it is edited or measured, and the keys and drags that shape it.

import { byId, clamped, svg } from "../../outputs/report/static/elements.js";
import { DIRECTIONS } from "../../outputs/report/static/keys.js";

const HANDLE_REACH = 7;

export const MOVE_KEYS = Object.keys(DIRECTIONS).map((key) => `shift+${key}`);
export const STRETCH_KEYS = Object.keys(DIRECTIONS).map((key) => `alt+shift+${key}`);

// An arrow key's direction in the image, which may hang mirrored.
export function directionIn(view, key) {
  const [right, down] = DIRECTIONS[key.split("+").at(-1)];
  return [right * view.direction, down];
}

export const ordered = ([x0, y0, x1, y1]) => [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];

export function pointInImage(view, event) {
  const [x, y] = view.toImage(view.pointer(event));
  return [clamped(x, 0, view.image.image.width), clamped(y, 0, view.image.image.height)];
}

// It stops at the image's edge.
export function shifted([x0, y0, x1, y1], [right, down], { width, height }) {
  const [across, along] = [clamped(right, -x0, width - x1), clamped(down, -y0, height - y1)];
  return [x0 + across, y0 + along, x1 + across, y1 + along];
}

const cornersOf = ([x0, y0, x1, y1]) => [
  [x0, y0],
  [x1, y0],
  [x1, y1],
  [x0, y1],
];

export function isInside(view, box, event) {
  const [[x, y], [x0, y0, x1, y1]] = [view.pointer(event), view.boxOnScreen(box)];
  return x >= x0 && x <= x1 && y >= y0 && y <= y1;
}

// The corner opposite the one that is pressed, if one is. The middle of a small box is left for moving it.
export function fixedCorner(view, box, event) {
  const [x, y] = view.pointer(event);
  const side = view.scale * Math.min(box[2] - box[0], box[3] - box[1]);
  const reach = isInside(view, box, event) ? Math.min(HANDLE_REACH, side / 3) : HANDLE_REACH;
  const corners = cornersOf(box);
  const pressed = corners
    .map((corner) => view.toScreen(corner))
    .findIndex(([across, down]) => Math.hypot(across - x, down - y) <= reach);
  return pressed < 0 ? null : corners[(pressed + 2) % 4];
}

export function boxWithHandles(view, box) {
  const corners = cornersOf(box).map((corner) => view.toScreen(corner));
  return [
    svg("polygon", { points: corners.join(" ") }),
    ...corners.map(([x, y]) => svg("rect", { x: x - 3, y: y - 3, width: 6, height: 6 })),
  ];
}

// `shapesFor` gives a view's shapes in screen points. Returns the function that draws them again.
export function addOverlay(viewer, name, shapesFor) {
  const drawOn = (view) => {
    view.canvas?.querySelector(`.${name}`)?.remove();
    view.canvas?.append(svg("g", { class: name }, shapesFor(view)));
  };
  byId("views").addEventListener("placed", ({ detail }) => drawOn(detail));
  return () => viewer.views.forEach(drawOn);
}
