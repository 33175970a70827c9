// Brightness and contrast, each as a power of two. They change what has the class `greys`, and no mark or map.

import { byId, clamped } from "./elements.js";

// Kept here, since a slider rounds to its step and would lose a slow drag.
const greyLevels = { brightness: 0, contrast: 0 };

function setGrey(name, level) {
  const slider = byId(name);
  greyLevels[name] = slider.valueAsNumber = clamped(level, Number(slider.min), Number(slider.max));
  document.body.style.setProperty(`--${name}`, 2 ** greyLevels[name]);
}

export function changeGreys(brighter, harder) {
  setGrey("brightness", greyLevels.brightness + brighter);
  setGrey("contrast", greyLevels.contrast + harder);
}

export function resetGreys() {
  for (const name of Object.keys(greyLevels)) setGrey(name, 0);
}

for (const name of Object.keys(greyLevels))
  byId(name).addEventListener("input", () => setGrey(name, byId(name).valueAsNumber));
