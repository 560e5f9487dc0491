// Light or dark: the system's choice until the user makes one.

import { byId } from "./dom.js";

const THEME = "densewatch-theme";

function storage() {
  try {
    return localStorage;
  } catch {
    return null; // refused to a report shown in a sandboxed frame
  }
}

export function connectTheme() {
  const root = document.documentElement.dataset;
  const system = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  root.theme = storage()?.getItem(THEME) ?? "";
  byId("theme").addEventListener("click", () => {
    root.theme = (root.theme || system()) === "dark" ? "light" : "dark";
    storage()?.setItem(THEME, root.theme);
  });
}
