
// The panel beside the views: the image's assessment, and a card for each mark.

function cropFigure(entry, { square }, href, caption, marks) {
  const [x0, y0, x1, y1] = square;
  const transform = isMirrored(entry) ? `translate(${x0 + x1}) scale(-1 1)` : "scale(1)";
  const content = svg("g", { transform }, picture(href, square), marks.map(markShape));
  const drawing = svg("svg", { viewBox: [x0, y0, x1 - x0, y1 - y0].join(" "), role: "img", "aria-label": caption }, content);
  return html("figure", {}, drawing, html("figcaption", {}, caption));
}

function numbers(finding) {
  const [x0, y0, x1, y1] = finding.box;
  const size = finding.diameter_mm === null ? `${Math.round(Math.max(x1 - x0, y1 - y0))} px` : `${finding.diameter_mm.toFixed(1)} mm`;
  const rows = { Size: size, Confidence: twoPlaces(finding.confidence), Malignancy: twoPlaces(finding.malignancy) };
  return html("dl", {}, Object.entries(rows).map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))));
}

function card(entry, mark, marks, onZoom) {
  const { crop, verdict } = mark;
  const isTruth = mark.classes === "true";
  const state = isTruth ? mark.pathology && stateWord("true", mark.pathology) : stateWord(mark.diagnosis ?? "unscored", mark.diagnosis ?? "not scored");
  const beside = marks.filter((other) => other === mark || (other.classes === "true") !== isTruth);
  const node = html(
    "section",
    { class: "card", tabindex: 0, title: "Zoom to it" },
    html(
      "h3",
      {},
      html("b", {}, mark.name),
      verdict && html("span", { class: ["missed", "false mark"].includes(verdict) ? "tag error" : "tag" }, verdict),
      state,
    ),
    crop && verdict !== "found" && html(
      "div",
      { class: "crops" },
      cropFigure(entry, crop, crop.plain, mark.outline ? "Outline" : "Box", beside),
      crop.heat ? cropFigure(entry, crop, crop.heat, "What drove the score", []) : cropFigure(entry, crop, crop.plain, "Unmarked", []),
    ),
    !isTruth && numbers(mark),
  );
  const zoom = () => crop && onZoom(crop.square);
  node.addEventListener("click", zoom);
  node.addEventListener("keydown", (event) => event.key === "Enter" && zoom());
  return node;
}

function classCard({ probabilities }) {
  const rows = Object.entries(probabilities).sort(([, a], [, b]) => b - a);
  const row = ([name, share]) => html("div", {}, html("dt", {}, name), html("dd", {}, twoPlaces(share)));
  return html("section", { class: "card classes" }, html("h3", {}, html("b", {}, "Probabilities")), html("dl", {}, rows.map(row)));
}

function showDetails(entry, onZoom) {
  if (!entry) return byId("details").replaceChildren(html("p", { class: "quiet" }, "No file passes these filters."));
  const { image, malignancy, reason, warnings } = entry;
  const marks = marksOf(entry);
  const facts = [
    viewName(entry),
    image && `${image.width}×${image.height}`,
    image?.pixel_mm && `${image.pixel_mm.toFixed(3)} mm`,
    malignancy !== null && `suspicion ${twoPlaces(malignancy)}`,
  ];
  const parts = [
    html(
      "div",
      {},
      html("h2", {}, fileName(entry)),
      html("p", { class: "verdict" }, stateWord(stateOf(entry), entry.classification?.label)),
      html("p", { class: "quiet" }, facts.filter((fact) => fact).join(" · ")),
    ),
    reason && html("p", { class: `notice ${entry.status}` }, `Not analysed: ${reason}`),
    warnings.map((warning) => html("p", { class: "notice" }, warning)),
    entry.classification && classCard(entry.classification),
    entry.assessment === "normal" && !entry.classification && html("p", { class: "quiet" }, "Nothing was found. That does not rule out a lesion."),
    marks.map((mark) => card(entry, mark, marks, onZoom)),
  ];
  byId("details").replaceChildren(...parts.flat().filter((part) => part));
}
