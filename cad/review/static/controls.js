// The buttons and lists for what the keys do.

import { lesionScore, sizeOf } from "../../outputs/report/static/cards.js";
import { byId, counted, html, joined, spelled } from "../../outputs/report/static/elements.js";
import { LESION_TYPES } from "../../outputs/report/static/filters.js";
import { openMarks, PATHOLOGIES } from "./editor.js";
import { editableImages } from "./saver.js";

const keyButton = (text, key, attributes) => html("button", attributes, `${text} `, html("kbd", {}, key));
const signatureText = ({ reader, time }) =>
  `${spelled(reader)}, ${new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" })}`;

export function addEditingBar(about) {
  const reader = html("input", {
    id: "reader",
    type: "text",
    maxlength: about.longest_name,
    placeholder: "Your name",
    autocomplete: "off",
  });
  reader.value = sessionStorage.getItem("reader") ?? about.reader;
  reader.addEventListener("input", () => sessionStorage.setItem("reader", reader.value));
  const toggle = (id, text, key) => keyButton(text, key, { id, "aria-pressed": false });
  const bar = html(
    "div",
    { id: "editing", class: "bar" },
    toggle("draw", "Draw", "D"),
    toggle("ruler", "Ruler", "U"),
    toggle("blind", "Blinded", "B"),
    keyButton("Undo", "Z", { id: "undo" }),
    html("button", { id: "redo" }, "Redo"),
    html("p", { id: "status-line", role: "status" }),
    html("label", {}, "Reader", reader),
  );
  byId("stage").after(bar);
}

export function examControls(exam, editor) {
  if (!editableImages(exam).length) return null;
  const open = openMarks(exam).length;
  const state = exam.read
    ? `Read by ${signatureText(exam.read)}`
    : exam.isBlinded && "The tool's results show once you have read it";
  return html(
    "div",
    { id: "reading", class: "controls" },
    exam.read
      ? html("button", { click: () => editor.setRead(false) }, "Mark as unread")
      : keyButton("Mark as read", "F", { click: () => editor.setRead(true) }),
    html("span", { class: "quiet" }, joined(state, open && counted(open, "open mark"))),
  );
}

// What the models made of a box that is the reader's own.
function ownMeasures({ own, finding }) {
  if (finding && String(own.box) === String(finding.box) && own.type === finding.type) return null;
  const lacksOutline = !own.outline && own.type !== "calcification";
  return joined(
    `Your box: ${sizeOf(own)}`,
    own.malignancy !== null && `malignancy ${lesionScore(own.malignancy)}`,
    lacksOutline && "the models could not outline it",
  );
}

export function cardControls(mark, editor, birads) {
  if (!mark.image.marks || mark.id === "focus") return null;
  const { own } = mark;
  const list = (field, title, choices, current) => {
    const change = ({ target }) => {
      // With the focus, the next letter would pick another choice instead of acting as a key.
      target.blur();
      editor.change(mark, () => ({ [field]: target.value || null }));
    };
    const options = choices.map((choice) => html("option", { value: choice ?? "" }, choice ?? title));
    return Object.assign(html("select", { "aria-label": title, title, change }, options), { value: current ?? "" });
  };
  const decide = (decision, text, key) =>
    keyButton(text, key, {
      "aria-pressed": own?.decision === decision,
      click: () => editor.change(mark, () => ({ decision })),
    });
  return html(
    "div",
    { class: "controls" },
    html(
      "div",
      {},
      decide("accepted", "Accept", "A"),
      decide("rejected", own && !own.tool_box ? "Delete" : "Reject", "X"),
    ),
    html(
      "div",
      {},
      list("type", "Type", LESION_TYPES, mark.type),
      list("pathology", "Pathology", PATHOLOGIES, own?.pathology),
      list("birads", "BI-RADS", [null, ...birads], own?.birads),
    ),
    own && html("p", { class: "quiet" }, joined(ownMeasures(mark), signatureText(own.signed))),
  );
}
