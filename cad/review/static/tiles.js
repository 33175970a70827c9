// Lays the source's own pixels over a view that is zoomed, a tile at a time.

import { byId, clamped, html } from "../../outputs/report/static/elements.js";
import { picture } from "../../outputs/report/static/marks.js";

const LEAST_ZOOM = 1.2;
// The page's own picture has at least this many pixels along its longer side, or all that the source has.
const PICTURE_SIDE = 1200;

function needsTiles({ scale, fitted, image: { image } }) {
  const shownShare = scale * devicePixelRatio;
  return scale > LEAST_ZOOM * fitted && shownShare > Math.min(0.5, PICTURE_SIDE / Math.max(image.width, image.height));
}

function tilesInView(view, side) {
  const { width, height } = view.image.image;
  const corners = [view.toImage([0, 0]), view.toImage([view.node.clientWidth, view.node.clientHeight])];
  const along = (axis, size) => {
    const [first, last] = corners
      .map((corner) => Math.floor(clamped(corner[axis], 0, size - 1) / side))
      .toSorted((a, b) => a - b);
    return Array.from({ length: last - first + 1 }, (_, step) => first + step);
  };
  const boxOf = (column, row) => [
    column * side,
    row * side,
    Math.min((column + 1) * side, width),
    Math.min((row + 1) * side, height),
  ];
  return along(0, width).flatMap((column) => along(1, height).map((row) => ({ column, row, box: boxOf(column, row) })));
}

function showSharpness(view) {
  const states = [...view.tiles.values()];
  const text = states.includes("failed")
    ? "Reduced picture: the source file cannot be read, or has changed"
    : states.includes("loading")
      ? "Loading the source…"
      : "Full resolution";
  view.node.querySelector(".sharpness")?.remove();
  view.node.append(html("span", { class: "sharpness" }, text));
}

export function addTiles(app) {
  const { source } = app;
  byId("views").addEventListener("placed", ({ detail: view }) => {
    if (!needsTiles(view)) return;
    view.tiles ??= new Map();
    for (const { column, row, box } of tilesInView(view, source.about.tile_side)) {
      if (view.tiles.has(String(box))) continue;
      const become = (state) => {
        view.tiles.set(String(box), state);
        showSharpness(view);
      };
      const failed = ({ target }) => {
        target.remove();
        become("failed");
      };
      const address = source.address("api/tile", { exam: app.exam.key, image: view.image.sha256, column, row });
      view.greys.append(picture(address, box, { class: "tile", load: () => become("loaded"), error: failed }));
      become("loading");
    }
  });
}
