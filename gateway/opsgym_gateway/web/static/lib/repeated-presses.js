// Ignores the second click of a double click, and a held Enter. The page redraws so quickly that these would land on
// a new control, such as the answer to a question that the user has not read.

/** A button with `data-repeats` is exempt, since it is meant to be pressed in quick succession. */
export function ignoreRepeatedPresses(element) {
  const drop = (type, isRepeat) => {
    const listener = (event) => {
      if (!isRepeat(event) || event.target.closest("[data-repeats]")) return;
      event.preventDefault();
      event.stopPropagation();
    };
    element.addEventListener(type, listener, { capture: true });
  };
  drop("click", ({ detail, target }) => detail > 1 && target.closest("button"));
  drop("keydown", ({ repeat, key, target }) => repeat && key === "Enter" && !target.matches("textarea"));
}
