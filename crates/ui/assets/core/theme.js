// Light or dark, unless the system is left to choose.

const KEY = "pannier-theme";
const THEMES = ["system", "light", "dark"];

/** @returns {string} */
export function theme() {
  return THEMES.find((name) => name === localStorage.getItem(KEY)) ?? THEMES[0];
}

export function applyTheme() {
  document.documentElement.dataset.theme = theme();
}

export function nextTheme() {
  localStorage.setItem(KEY, THEMES[(THEMES.indexOf(theme()) + 1) % THEMES.length]);
  applyTheme();
}
