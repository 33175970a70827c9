// What a reader can do in either viewer.

import { linkedTo } from "./cards.js";
import { byId } from "./elements.js";
import { DIRECTIONS } from "./keys.js";

const ZOOM_STEP = 1.4;
const PAN_STEP = 60;

export function viewingActions(app) {
  const onPicture = (act) => (key) => app.viewer.current?.canvas && act(app.viewer.current, key);
  const pan = (view, key) => view.pan(...DIRECTIONS[key.replace("shift+", "")].map((step) => -PAN_STEP * step));
  const showLinked = () => {
    const linked = app.chosenMark() && linkedTo(app.exam, app.chosenMark());
    if (linked) app.zoomTo(linked.other);
  };
  return [
    ["next", ["arrowdown", "j"], "Next exam", () => app.step(1)],
    ["previous", ["arrowup", "k"], "Previous exam", () => app.step(-1)],
    [null, ["arrowright", "arrowleft"], "Next and previous view", (key) => app.stepImage(DIRECTIONS[key][0])],
    [null, ["n", "p"], "Zoom to the next and previous mark", (key) => app.stepMark(key === "n" ? 1 : -1)],
    [null, ["o"], "The same lesion in the other view", showLinked],
    [null, ["escape"], "Back to all views", () => app.showAll()],
    [
      null,
      ["+", "=", "-"],
      "Zoom; also with the wheel",
      onPicture((view, key) => view.zoom(key === "-" ? 1 / ZOOM_STEP : ZOOM_STEP)),
    ],
    [null, Object.keys(DIRECTIONS).map((key) => `shift+${key}`), "Pan; also by dragging", onPicture(pan)],
    ["single", ["v"], "One view, or all", () => app.toggle("single")],
    ["marks", ["m"], "Show or hide the marks", () => app.toggle("marks")],
    ["map", ["c"], "Show or hide the cancer map", () => app.toggle("map")],
    ...(app.about.hit_rule ? [["truth", ["t"], "Show or hide the true lesions", () => app.toggle("truth")]] : []),
    ["list", ["l"], "Show or hide the worklist", () => app.toggle("list")],
    ["reset", ["r"], "Reset the zoom, the greys and the marks", () => app.reset()],
    [null, ["/"], "Find an exam or file", () => byId("search").focus()],
    ["clear", ["shift+c"], "Clear the filters", () => app.showOnly({})],
    ["help", ["?"], "List the keys", () => byId("keys").showModal()],
  ];
}
