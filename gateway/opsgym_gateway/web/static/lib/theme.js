// Light or dark: the system's choice, until the user makes another.

import { recall, remember } from "./memory.js";

export function themeSwitch(button) {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const preferred = () => (system.matches ? "dark" : "light");
  const other = () => ((recall("theme") ?? preferred()) === "dark" ? "light" : "dark");
  const apply = () => {
    document.documentElement.style.colorScheme = recall("theme") ?? "";
    button.textContent = other() === "dark" ? "Dark" : "Light";
    button.ariaLabel = `${button.textContent} theme`;
  };
  button.addEventListener("click", () => {
    remember("theme", other() === preferred() ? null : other(), true);
    apply();
  });
  system.addEventListener("change", apply);
  apply();
}
