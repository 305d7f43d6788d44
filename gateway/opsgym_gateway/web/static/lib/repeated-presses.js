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

const DOUBLE_PRESS_MS = 500;

/**
 * After a move, the focus may pass to another control, such as the next cell. Returns a function to call with true when
 * a move is made. Until another key or the pointer is used, Enter is then ignored in a field, and briefly elsewhere.
 */
export function ignoreSecondEnter(element) {
  let movedAt = null;
  const onKey = (event) => {
    if (event.key !== "Enter") movedAt = null;
    if (movedAt === null) return;
    if (!event.target.matches("input, textarea") && performance.now() - movedAt > DOUBLE_PRESS_MS) return;
    event.preventDefault();
    event.stopPropagation();
  };
  const setMoved = (moved) => {
    movedAt = moved ? performance.now() : null;
  };
  element.addEventListener("keydown", onKey, { capture: true });
  for (const type of ["pointerdown", "input"]) element.addEventListener(type, () => setMoved(false));
  return setMoved;
}
