// The panel beside the views: the exam's and the breasts' results, the marks, and the files.

import { card, classCard } from "./cards.js";
import { byId, cutName, html, joined, present, spelled, stateWord, tag, viewName } from "./elements.js";

const SIDE_NAMES = { R: "Right", L: "Left" };
const DENSITIES = { a: "almost entirely fatty", b: "scattered", c: "heterogeneously dense", d: "extremely dense" };

const quiet = (text) => text && html("p", { class: "quiet" }, text);
const scoreText = (score) => html("span", { class: "score" }, score);

function examHeading(exam) {
  const label = exam.images.length === 1 ? exam.images[0].classification?.label : null;
  const breast = ({ side, assessment, score, complete }) =>
    html(
      "p",
      { class: "breast" },
      SIDE_NAMES[side],
      stateWord(assessment ?? "hidden"),
      scoreText(score),
      !complete && tag("incomplete", true),
    );
  return html(
    "div",
    { id: "exam" },
    html("h2", {}, html("bdi", {}, spelled(exam.key))),
    html(
      "p",
      { class: "verdict" },
      stateWord(exam.assessment ?? "hidden", label),
      scoreText(exam.score),
      !exam.complete && tag("incomplete", true),
    ),
    html("div", { class: "breasts" }, exam.breasts.toReversed().map(breast)),
    quiet(joined(exam.density && `Density ${exam.density}, ${DENSITIES[exam.density]}`, exam.note)),
  );
}

function notices(exam, shown) {
  const where = (image) => viewName(image) || spelled(image.source);
  const unread = exam.images.filter((image) => image.reason && (image.is_missed || shown.includes(image)));
  const warningNotice = (warning) => {
    const warned = shown.filter(({ warnings }) => warnings.includes(warning));
    return html("p", { class: "notice" }, warned.length < shown.length && `${warned.map(where).join(", ")}: `, warning);
  };
  return [
    unread.map((image) =>
      html("p", { class: `notice ${image.status}` }, `Not analysed: ${where(image)}: ${image.reason}`),
    ),
    [...new Set(shown.flatMap(({ warnings }) => warnings))].map(warningNotice),
  ];
}

function fileLine(image, app) {
  const { image: size, status } = image;
  const state = status === "analysed" ? (image.assessment ?? "hidden") : status;
  const facts = joined(
    viewName(image),
    size && `${size.width}×${size.height}`,
    size?.pixel_mm && `${size.pixel_mm.toFixed(3)} mm`,
    image.density && `density ${image.density}`,
  );
  const attributes = {
    class: "file",
    "aria-current": image === app.image,
    title: image.reason ?? "",
    click: () => app.showImage(image),
  };
  return html(
    "button",
    attributes,
    cutName(image.source),
    scoreText(image.score),
    html("span", { class: "quiet" }, facts),
    stateWord(state, image.classification?.label),
  );
}

function scaleNote({ prevalence, cleared_below, malignant_from }) {
  const meaning = prevalence
    ? `The score is the chance of cancer where ${Number((100 * prevalence).toFixed(2))}% have one.`
    : "The score only ranks.";
  return `${meaning} It clears below ${cleared_below} and is malignant from ${malignant_from}.`;
}

// What the numbers of this image mean. A folder can hold the results of several runs.
function aboutLines({ model, scale, classification }, about) {
  const driven = classification ? "likeliest class's score" : "malignancy";
  const isOfLatestRun = about.settings && about.model?.sha256 === model?.sha256;
  return [
    about.hit_rule,
    [
      "Heat maps: ",
      stateWord("malignant", "orange"),
      ` raised the ${driven} and `,
      stateWord("benign", "blue"),
      " lowered it.",
    ],
    !classification && (scale ? scaleNote(scale) : "The score only ranks; the findings decide the result."),
    isOfLatestRun &&
      `The latest run marked from a confidence of ${about.min_confidence} (calcifications ${about.min_calcification_confidence}), and called a finding malignant from ${about.malignant_from}.`,
    present(`cad ${about.version}`, model && `${model.name} weights ${model.sha256.slice(0, 12)}`).join(", "),
  ];
}

function whyEmpty({ key, rows }) {
  if (key !== null) return "This exam could not be loaded.";
  return rows.length ? "No exam passes these filters." : "There is no exam yet.";
}

export function showDetails(app) {
  const { exam } = app;
  byId("about").replaceChildren(
    ...(exam ? aboutLines(app.image, app.about) : []).filter((line) => line).map((line) => html("p", {}, line)),
  );
  if (!exam) return byId("details").replaceChildren(quiet(whyEmpty(app)));
  const shown = app.imagesInUse();
  const parts = [
    examHeading(exam),
    app.examControls(exam),
    notices(exam, shown),
    shown.map(({ classification }) => classification && classCard(classification)),
    exam.assessment === "normal" &&
      !app.image.classification &&
      quiet("The tool found nothing. That does not rule out a lesion."),
    app.marks().map((mark) => card(mark, app)),
    html(
      "div",
      { id: "files" },
      exam.images.map((image) => fileLine(image, app)),
    ),
  ];
  return byId("details").replaceChildren(...present(parts));
}
