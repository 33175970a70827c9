// A card for each mark: its crops, its numbers, and the finding that it is linked to.

import { factList, html, joined, stateWord, svg, tag, viewName } from "./elements.js";
import { isError, isMirrored, markShape, marksOf, picture, surroundings, wholeBox } from "./marks.js";

// A lesion's score shows every digit that it has: rounded, one number could be both benign and malignant.
export const lesionScore = (score) => score?.toFixed(4);

export function sizeOf({ box: [x0, y0, x1, y1], diameter_mm }) {
  return diameter_mm ? `${diameter_mm.toFixed(1)} mm` : `${Math.round(Math.max(x1 - x0, y1 - y0))} px`;
}

function cropFigures(mark, source) {
  const { image, own, finding } = mark;
  const crop = own && String(own.box) !== String(finding?.box) ? null : mark.crop;
  const square = crop?.square ?? surroundings(mark);
  const [x0, y0, x1, y1] = square;
  const figure = (caption, layers) => {
    const tissue = crop
      ? picture(source.address(crop.plain), square)
      : picture(source.address(image.pictures.whole), wholeBox(image));
    const transform = isMirrored(image) ? `translate(${x0 + x1}) scale(-1 1)` : "scale(1)";
    const content = svg("g", { transform }, svg("g", { class: "greys" }, tissue), layers);
    const drawing = svg(
      "svg",
      { viewBox: [x0, y0, x1 - x0, y1 - y0].join(" "), role: "img", "aria-label": caption },
      content,
    );
    return html("figure", {}, drawing, html("figcaption", {}, caption));
  };
  const beside = marksOf(image).filter((other) => other.id === mark.id || other.isTruth !== mark.isTruth);
  const heat = crop?.heat && picture(source.address(crop.heat), square, { class: "heat" });
  return html(
    "div",
    { class: "crops" },
    figure(mark.outline ? "Outline" : "Box", beside.map(markShape)),
    figure(heat ? "Drove the score" : "Unmarked", heat),
  );
}

function findingFacts(finding) {
  return factList({
    Size: sizeOf(finding),
    Pattern: finding.pattern,
    Specks: finding.specks,
    Confidence: finding.confidence?.toFixed(2),
    Malignancy: lesionScore(finding.malignancy),
    "Cancer chance": finding.cancer_probability?.toFixed(3),
    "From the nipple": finding.nipple_distance_mm && `${Math.round(finding.nipple_distance_mm)} mm`,
    Shape: finding.shape,
    Margin: finding.margin,
    "BI-RADS": finding.birads,
  });
}

// The other view's mark of the same lesion, with the link that joins them.
export function linkedTo(exam, mark) {
  const isThis = ([image, finding]) => exam.images[image] === mark.image && finding === mark.place;
  const link = exam.links.find(({ cc, mlo }) => isThis(cc) || isThis(mlo));
  if (!link) return null;
  const [image, finding] = isThis(link.cc) ? link.mlo : link.cc;
  return { link, other: marksOf(exam.images[image]).find(({ place }) => place === finding) };
}

function linkButton({ link, other }, app) {
  const click = (event) => {
    event.stopPropagation();
    app.zoomTo(other);
  };
  return html(
    "button",
    { class: "link", click },
    joined(`Same lesion as ${other.name} in ${viewName(other.image)}`, link.quadrant),
  );
}

function cardState({ finding, isTruth, pathology }) {
  if (isTruth) return pathology && stateWord("true", pathology);
  return finding && stateWord(finding.diagnosis ?? "unscored", finding.diagnosis ?? "not scored");
}

export function card(mark, app) {
  const { image, finding, verdict } = mark;
  const linked = finding && linkedTo(app.exam, mark);
  const keydown = (event) => {
    if (event.key !== "Enter" || event.target !== event.currentTarget) return;
    event.stopPropagation();
    app.zoomTo(mark);
  };
  return html(
    "section",
    {
      class: "card",
      tabindex: 0,
      "aria-current": app.isChosen(mark),
      click: (event) => event.target.closest(".controls") || app.zoomTo(mark),
      keydown,
    },
    html(
      "h3",
      {},
      html("b", {}, mark.name),
      html("span", { class: "quiet where" }, viewName(image)),
      verdict && tag(verdict, isError(mark)),
      cardState(mark),
    ),
    html(
      "div",
      { class: "body" },
      image.pictures && verdict !== "found" && cropFigures(mark, app.source),
      finding && findingFacts(finding),
    ),
    mark.id === "focus" &&
      html("p", { class: "quiet" }, "The image's score comes from here, though nothing is marked."),
    linked && linkButton(linked, app),
    app.cardControls(mark),
  );
}

export function classCard({ probabilities }) {
  const shares = Object.entries(probabilities).sort(([, a], [, b]) => b - a);
  // The space keeps a class that is named by a number in its place among the keys.
  const facts = factList(Object.fromEntries(shares.map(([name, share]) => [`${name} `, share.toFixed(3)])));
  return html("section", { class: "card classes" }, html("h3", {}, html("b", {}, "Probabilities")), facts);
}
