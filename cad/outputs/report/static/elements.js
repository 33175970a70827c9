// Elements are built node by node, never from markup, so that a user's text stays text.

export const byId = (id) => document.getElementById(id);

// Lists are flattened, and what is false or empty is left out.
export const present = (...parts) => parts.flat(Infinity).filter((part) => part);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...present(children));
  return node;
}

// An attribute whose value is a function listens to the event of that name.
export const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const clamped = (value, lowest, highest) => Math.min(Math.max(value, lowest), highest);
export const counted = (count, word, plural = `${word}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? word : plural}`;
export const joined = (...parts) => present(parts).join(" · ");
export const stateWord = (state, text) => html("span", { class: `state ${state}` }, text ?? state);
export const tag = (text, isError) => html("span", { class: isError ? "tag error" : "tag" }, text);
export const viewName = ({ side, view, image }) => present(side, view, image?.view_inferred && "(inferred)").join(" ");

// A name can hold line breaks, and marks that reverse the text after them.
export function spelled(name) {
  const code = (letter) => `\\u${letter.codePointAt(0).toString(16).padStart(4, "0")}`;
  return name.replace(/[\p{Cc}\p{Cf}\p{Cs}]/gu, code);
}

// It loses its start where it does not fit, since the end of a path tells files apart.
export const cutName = (name, kind = "name") =>
  html("span", { class: `cut ${kind}`, title: spelled(name) }, html("bdi", {}, spelled(name)));

export function factList(facts) {
  const known = Object.entries(facts).filter(([, value]) => value);
  return html(
    "dl",
    {},
    known.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))),
  );
}
