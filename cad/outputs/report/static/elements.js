"use strict";
// Elements are built node by node, never from markup, so that a file name stays text.

const byId = (id) => document.getElementById(id);
const [about, ...entries] = JSON.parse(byId("data").textContent);
const hasTruth = entries.some((entry) => entry.truth);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child));
  return node;
}
const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const counted = (count, word, plural = `${word}s`) => `${count.toLocaleString("en")} ${count === 1 ? word : plural}`;
const twoPlaces = (value) => (value === null ? "–" : value.toFixed(2));
const stateOf = (entry) => entry.assessment ?? entry.status;
const stateWord = (state, text = state) => html("span", { class: `state ${state}` }, text);
const viewName = (entry) => [entry.side, entry.view].filter((part) => part).join(" ");
const misses = (entry) => (entry.truth ?? []).filter((lesion) => lesion.verdict === "missed").length;
const falseMarks = (entry) => entry.findings.filter((finding) => finding.verdict === "false mark").length;

// A file name can hold line breaks, and marks that reverse the text after them.
function fileName(entry) {
  const spelled = (letter) => `\\u${letter.codePointAt(0).toString(16).padStart(4, "0")}`;
  return html("bdi", {}, entry.source.replace(/[\p{Cc}\p{Cf}\p{Cs}]/gu, spelled));
}

// The findings and the true lesions alike, in the order of their crops.
function marksOf(entry) {
  const predicted = entry.findings.map((finding, index) => ({
    ...finding,
    name: `${index + 1} ${finding.type}`,
    classes: `predicted ${finding.diagnosis ?? "unscored"}`,
  }));
  const truth = (entry.truth ?? []).map((lesion) => ({ ...lesion, name: `true ${lesion.type}`, classes: "true" }));
  return [...predicted, ...truth].map((mark, index) => ({ ...mark, crop: entry.pictures?.crops[index] }));
}

function markShape({ box: [x0, y0, x1, y1], outline, classes }) {
  const points = outline ?? [[x0, y0], [x1, y0], [x1, y1], [x0, y1]];
  return svg("polygon", { class: `mark ${classes}`, points: points.join(" ") });
}

const picture = (href, [x0, y0, x1, y1]) =>
  svg("image", { href, x: x0, y: y0, width: x1 - x0, height: y1 - y0, preserveAspectRatio: "none" });

// Radiologists hang the right breast on the left, so that the two chest walls meet in the middle.
const isMirrored = ({ side, pictures }) =>
  Boolean(side && pictures && pictures.chest_on_right !== null && pictures.chest_on_right !== (side === "R"));
