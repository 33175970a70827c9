// The keyboard, the buttons that do the same, and the list of both.

import { byId, html, present } from "./elements.js";

const KEY_SIGNS = { arrowup: "↑", arrowdown: "↓", arrowleft: "←", arrowright: "→", escape: "Esc" };

export const DIRECTIONS = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] };

// As in "shift+a". A digit or sign is taken as typed, since keyboards differ in which need Shift.
function keyName({ key, shiftKey, ctrlKey, metaKey, altKey }) {
  const isSign = key.length === 1 && !/[a-z]/i.test(key);
  return present(
    (ctrlKey || metaKey) && "ctrl",
    altKey && "alt",
    shiftKey && !isSign && "shift",
    key.toLowerCase(),
  ).join("+");
}

// Whether the element with the focus has its own use for the key.
function isTaken({ target, key }) {
  if (target.closest("dialog, #filters") || target.matches("select, [type=text]")) return true;
  if (target.matches("[type=range]")) return /Left|Right|Home|End/.test(key);
  return target.matches("button") && ["Enter", " "].includes(key);
}

function keySign(name) {
  const parts = name.split(/\+(?=.)/).map((part) => KEY_SIGNS[part] ?? part[0].toUpperCase() + part.slice(1));
  return html("kbd", {}, parts.join("+"));
}

export class Keys {
  constructor() {
    this.actions = [];
    addEventListener("keydown", (event) => this.press(event));
    // After a click the keys belong to the viewer again. From the keyboard, `detail` is 0 and the focus stays.
    addEventListener("click", ({ detail, target }) => detail && target.closest("button")?.blur());
  }

  // An action is [its button's id or null, its keys, what it does in words or null, the function].
  // The function gets the key's name. It returns false to leave the key to an action that was added earlier.
  add(actions) {
    this.actions.unshift(...actions);
    for (const [id, keys, words, act] of actions) {
      byId(id)?.addEventListener("click", () => act(keys[0]));
      byId(id)?.setAttribute("title", words);
      if (words) byId("key-list").append(html("dt", {}, keys.map(keySign)), html("dd", {}, words));
    }
  }

  press(event) {
    if (!event.key) return;
    if (isTaken(event)) {
      const isDone = event.key === "Escape" || (event.key === "Enter" && event.target.matches("input"));
      if (isDone && !event.target.closest("dialog")) {
        event.preventDefault();
        event.target.blur();
      }
      return;
    }
    const name = keyName(event);
    if (this.actions.some(([, keys, , act]) => keys.includes(name) && act(name) !== false)) event.preventDefault();
  }
}
