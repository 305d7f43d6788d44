// The light and dark themes. The system's preference applies until the user chooses the other.

import { getStored, setStored } from "./storage.js";

export function themeSwitch(button) {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const preferred = () => (system.matches ? "dark" : "light");
  const other = () => ((getStored("theme") ?? preferred()) === "dark" ? "light" : "dark");
  const apply = () => {
    document.documentElement.style.colorScheme = getStored("theme") ?? "";
    button.textContent = other() === "dark" ? "Dark" : "Light";
    button.ariaLabel = `${button.textContent} theme`;
  };
  button.addEventListener("click", () => {
    setStored("theme", other() === preferred() ? null : other(), true);
    apply();
  });
  system.addEventListener("change", apply);
  apply();
}
