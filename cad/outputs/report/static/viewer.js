// The views of an exam: pairs of right and left, CC before MLO.

import { byId, html, present } from "./elements.js";
import { View } from "./view.js";

const MOST_PAIRS = 8;

// Each pair is [right, left]. A repeated view starts a further pair, and an image of unknown side stands alone.
function pairsOf(images) {
  const pairs = [];
  for (const image of images.filter(({ side }) => side)) {
    const place = image.side === "R" ? 0 : 1;
    let pair = pairs.findLast(({ view, sides }) => view === image.view && !sides[place]);
    if (!pair) pairs.push((pair = { view: image.view, sides: [null, null] }));
    pair.sides[place] = image;
  }
  const rank = ({ view }) => ["MLO", "CC"].indexOf(view);
  const hasBothSides = [0, 1].every((place) => pairs.some(({ sides }) => sides[place]));
  const sided = pairs.sort((a, b) => rank(b) - rank(a)).map(({ sides }) => (hasBothSides ? sides : present(sides)));
  return [...sided, ...images.filter(({ side }) => !side).map((image) => [image])];
}

// The images that hang together. A raw twin or a report would only take room.
export function hanging(exam) {
  const pairs = pairsOf(exam.images.filter(({ status, is_missed }) => status === "analysed" || is_missed));
  // Some anonymisers give a whole archive one study.
  return pairs.length > MOST_PAIRS ? [] : pairs;
}

export class Viewer {
  constructor(source, onPick) {
    Object.assign(this, { source, onPick, views: [], pairs: [], tools: [] });
    new ResizeObserver(() => this.hasFitted !== this.size() && this.fit()).observe(byId("views"));
  }

  // A tool takes a view and a press of the pointer, and returns a gesture if it wants that press.
  toolGesture(view, event) {
    this.onPick(view.image);
    for (const tool of this.tools) {
      const gesture = tool(view, event);
      if (gesture) return gesture;
    }
    return null;
  }

  show(exam, current, isSingle, chosenId) {
    const together = exam && !isSingle ? hanging(exam) : [];
    const hung = together.flat().includes(current) ? together : present(current).map((image) => [image]);
    const shown = present(hung);
    const isSame =
      shown.length === this.views.length && shown.every((image, place) => image === this.views[place].image);
    if (!isSame) this.hang(hung);
    this.current = this.views.find((view) => view.image === current);
    for (const view of this.views) {
      view.node.classList.toggle("current", view === this.current);
      view.showMarks(view === this.current ? chosenId : null);
    }
  }

  hang(hung) {
    this.pairs = hung.map((pair) => pair.map((image) => image && new View(image, this, pair.length > 1)));
    this.views = present(this.pairs);
    for (const view of this.views) view.node.addEventListener("pointerdown", () => this.onPick(view.image));
    const absent = () => html("div", { class: "view" }, html("div", { class: "message" }, "No such view"));
    byId("views").replaceChildren(
      ...this.pairs.map((pair) =>
        html(
          "div",
          { class: "pair" },
          pair.map((view) => view?.node ?? absent()),
        ),
      ),
    );
    this.fit();
  }

  size() {
    return `${byId("views").clientWidth}×${byId("views").clientHeight}`;
  }

  fit() {
    const { clientWidth, clientHeight, style } = byId("views");
    // A breast is about half as wide as it is high. Take the grid that shows it largest.
    const pairWidth = Math.max(1, ...this.pairs.map((pair) => pair.length)) / 2;
    const height = (columns) =>
      Math.min(clientWidth / columns / pairWidth, clientHeight / Math.ceil(this.pairs.length / columns));
    const columns = this.pairs
      .map((_, place) => place + 1)
      .reduce((best, other) => (height(other) > height(best) ? other : best), 1);
    style.gridTemplateColumns = `repeat(${columns}, minmax(0, 1fr))`;
    for (const pair of this.pairs) {
      const views = pair.filter((view) => view?.canvas);
      // Both breasts get one scale, or a difference in size would vanish.
      const hasSizes = views.every(({ image }) => image.image.pixel_mm);
      const pixelSize = ({ image: { image } }) => (hasSizes ? image.pixel_mm : 1 / image.height);
      const shared = Math.min(...views.map((view) => view.scaleFor(view.image.pictures.breast) / pixelSize(view)));
      for (const view of views) view.fit(shared * pixelSize(view));
    }
    this.hasFitted = this.size();
  }
}
