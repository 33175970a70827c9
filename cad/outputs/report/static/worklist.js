// The list of exams. It draws only the rows in view, so its length costs nothing.

import { byId, clamped, counted, cutName, html, joined, present, spelled, stateWord, tag } from "./elements.js";
import { hasFailed } from "./filters.js";

const ROW_HEIGHT = 46;
const SPARE_ROWS = 5;
const MOST_FILES_NAMED = 12;

// What a row's state is called. An incomplete exam says so first, whatever its other views show.
function rowState(row) {
  if (row.complete || row.assessment === "malignant") return row.assessment ?? "hidden";
  return hasFailed(row) ? "failed" : "incomplete";
}

// A study's hash means little to a reader, so its folder stands beside it.
function rowFolder({ key, files }) {
  const folder = files[0].replace(/[^/\\]*$/, "");
  return !key.startsWith(folder) && files.every((file) => file.startsWith(folder)) && folder.slice(0, -1);
}

function rowSummary(row) {
  const tags = [
    row.is_read && tag("read"),
    !row.complete && row.assessment === "malignant" && tag("incomplete", true),
    row.missed?.length && tag(`${row.missed.length} missed`, true),
    row.false_marks?.length && tag(`${row.false_marks.length} false`, true),
  ];
  const findings = row.findings ?? row.types.length;
  const text = row.reason ?? joined(counted(row.files.length, "image"), findings && counted(findings, "finding"));
  return html("span", { class: "summary", title: text }, stateWord(rowState(row), row.label), tags, text);
}

export class Worklist {
  constructor(onPick) {
    Object.assign(this, { onPick, listed: [], place: -1 });
    byId("scroller").addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.draw()).observe(byId("scroller"));
  }

  list(rows, total) {
    this.listed = rows;
    byId("shown").textContent = `${rows.length.toLocaleString("en")} of ${counted(total, "exam")}`;
    byId("rows").style.height = `${rows.length * ROW_HEIGHT}px`;
  }

  neighbour(step) {
    return this.listed[clamped(this.place + step, 0, this.listed.length - 1)];
  }

  highlight(key, scrolls = true) {
    this.place = this.listed.findIndex((row) => row.key === key);
    const scroller = byId("scroller");
    const lowest = (this.place + 1) * ROW_HEIGHT - scroller.clientHeight;
    if (scrolls) scroller.scrollTop = clamped(scroller.scrollTop, lowest, this.place * ROW_HEIGHT);
    this.draw();
  }

  draw() {
    const { scrollTop, clientHeight } = byId("scroller");
    const first = Math.max(Math.floor(scrollTop / ROW_HEIGHT) - SPARE_ROWS, 0);
    const inView = this.listed.slice(first, first + Math.ceil(clientHeight / ROW_HEIGHT) + 2 * SPARE_ROWS);
    byId("rows").replaceChildren(...inView.map((row, place) => this.row(row, first + place)));
  }

  row(row, place) {
    const attributes = {
      class: `row ${rowState(row)}`,
      role: "option",
      "aria-selected": place === this.place,
      style: `top: ${place * ROW_HEIGHT}px; height: ${ROW_HEIGHT}px`,
      title: row.files.slice(0, MOST_FILES_NAMED).map(spelled).join("\n"),
      click: () => this.onPick(row),
    };
    const names = [cutName(row.key), present(rowFolder(row)).map((folder) => cutName(folder, "quiet"))];
    return html(
      "div",
      attributes,
      html("span", { class: "names" }, names),
      html("span", { class: "score" }, row.score),
      rowSummary(row),
    );
  }
}
