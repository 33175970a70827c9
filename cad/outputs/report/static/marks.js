// Everything that is drawn on an image, in one form: findings, a reader's marks, true lesions and the score's focus.

import { svg } from "./elements.js";

const ERRORS = ["missed", "false mark"];

export const isError = (mark) => ERRORS.includes(mark.verdict);

// `finding` is the tool's, and `own` is what a reader made of it or drew. Either may be missing.
function answeredFinding(image, { id, finding: place, own }) {
  const finding = image.findings[place];
  const { type, box, outline } = own ?? finding;
  // An earlier mark is a finding that a reader judged, and that a later run no longer makes.
  const name = finding ? `${type} #${place + 1}` : `${own.tool_box ? "earlier" : "drawn"} ${type}`;
  const tone = own ? `own ${own.decision}` : (finding.diagnosis ?? "unscored");
  const verdict = own ? (finding || own.tool_box) && own.decision : finding.verdict;
  const label = verdict ? `${name}: ${verdict}` : name;
  return {
    id,
    place,
    name,
    label,
    type,
    box,
    outline,
    finding,
    own,
    verdict,
    classes: `predicted ${tone}`,
    crop: image.pictures?.crops[place],
  };
}

function trueLesion(image, lesion, place) {
  const name = `true ${lesion.type}`;
  const classes = lesion.verdict === "missed" ? "true missed" : "true";
  const crop = image.pictures?.crops[image.findings.length + place];
  return { ...lesion, id: `true ${place}`, isTruth: true, name, label: `${name}: ${lesion.verdict}`, classes, crop };
}

export function marksOf(image) {
  const answered = image.marks ?? image.findings.map((_, place) => ({ id: `finding ${place}`, finding: place }));
  const marks = answered.map((mark) => answeredFinding(image, mark));
  if (image.focus)
    marks.push({
      id: "focus",
      name: "focus of the score",
      label: "focus",
      box: image.focus,
      classes: "predicted focus",
    });
  marks.push(...(image.truth ?? []).map((lesion, place) => trueLesion(image, lesion, place)));
  return marks.map((mark) => ({ ...mark, image }));
}

export function markShape({ box: [x0, y0, x1, y1], outline, classes }) {
  const points = outline ?? [
    [x0, y0],
    [x1, y0],
    [x1, y1],
    [x0, y1],
  ];
  return svg("polygon", { class: `mark ${classes}`, points: points.join(" ") });
}

// The square that shows a mark with the tissue around it.
export function surroundings({ box: [x0, y0, x1, y1], image }, reach = 0.9) {
  const [x, y] = [(x0 + x1) / 2, (y0 + y1) / 2];
  const half = reach * Math.max(x1 - x0, y1 - y0) + image.image.height / 60;
  return [x - half, y - half, x + half, y + half];
}

export const picture = (href, [x0, y0, x1, y1], attributes = {}) =>
  svg("image", { href, x: x0, y: y0, width: x1 - x0, height: y1 - y0, preserveAspectRatio: "none", ...attributes });

export const wholeBox = ({ image }) => [0, 0, image.width, image.height];

// Radiologists hang the right breast on the left, so that the two chest walls meet in the middle.
export const isMirrored = ({ side, pictures }) =>
  Boolean(side && pictures && pictures.chest_on_right !== null && pictures.chest_on_right !== (side === "R"));
