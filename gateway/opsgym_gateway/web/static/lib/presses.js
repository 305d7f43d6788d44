// One press is one move. A reply comes so quickly that the second half of a double click, or a held Enter, would land
// on whatever has been drawn in that place since, such as the answer to a question that has not been read.

/** A button with `data-repeats` is one that is meant to be pressed in quick succession. */
export function singlePresses(element) {
  const drop = (type, surplus) => {
    const listener = (event) => {
      if (!surplus(event) || event.target.closest("[data-repeats]")) return;
      event.preventDefault();
      event.stopPropagation();
    };
    element.addEventListener(type, listener, { capture: true });
  };
  drop("click", ({ detail, target }) => detail > 1 && target.closest("button"));
  drop("keydown", ({ repeat, key, target }) => repeat && key === "Enter" && !target.matches("textarea"));
}
