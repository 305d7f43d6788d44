// Builds elements. A string child is always a text node, so nothing that is shown can become markup.

const SVG = "http://www.w3.org/2000/svg";

/** `h("a.button", {href}, "Text")`. The attributes may be left out, and so may a child that is null or false. */
export function h(selector, ...rest) {
  return build((tag) => document.createElement(tag), selector, rest);
}

export function svg(selector, ...rest) {
  return build((tag) => document.createElementNS(SVG, tag), selector, rest);
}

function build(create, selector, rest) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag || "div");
  const { class: more, style = {}, ...attributes } = rest[0]?.constructor === Object ? rest.shift() : {};
  element.classList.add(...[classes, more].flat().filter(Boolean));
  // The content security policy forbids the style attribute, but allows `element.style`.
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (shown(value)) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, rest);
}

export const shown = (value) => value !== null && value !== undefined && value !== false;

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(shown));
  return element;
}

const keyOf = (element) => element.dataset.key ?? element.getAttribute("href") ?? element.textContent;

/** Like `fill`, but keeps the focus, and the typed value, open state and scroll of each element with a `data-key`. */
export function redraw(element, ...children) {
  const focused = element.contains(document.activeElement) ? document.activeElement : null;
  const earlier = new Map([...element.querySelectorAll("[data-key]")].map((each) => [keyOf(each), each]));
  const scrolled = new Map([...earlier].map(([key, each]) => [key, [each.scrollLeft, each.scrollTop]]));
  fill(element, children);
  for (const each of element.querySelectorAll("[data-key]")) {
    const was = earlier.get(keyOf(each));
    if (was?.tagName === "DETAILS") each.open = was.open;
    else if (was?.matches("input, select, textarea") && was.value !== was.defaultValue) each.value = was.value;
    if (scrolled.get(keyOf(each))?.some(Boolean)) each.scrollTo(...scrolled.get(keyOf(each)));
  }
  if (focused && !focused.isConnected) {
    const same = [...element.querySelectorAll(focused.tagName)].find((each) => keyOf(each) === keyOf(focused));
    const next = same ?? (focused.matches("input, textarea") && inputAfter(focused, [...earlier.keys()], element));
    element.tabIndex = -1;
    (next && !next.disabled ? next : element).focus({ preventScroll: true });
  }
}

/** The input to focus after one is removed, such as an answered cell. `keys` are in their order before the redraw. */
function inputAfter(removed, keys, element) {
  const position = keys.indexOf(keyOf(removed));
  return [...element.querySelectorAll(`${removed.tagName}[data-key]`)].find(
    (each) => keys.indexOf(keyOf(each)) > position,
  );
}

/** Returns a function that redraws `element` from some data, but only if the data has changed. */
export function onChange(element, draw) {
  let last;
  return (data) => {
    const now = JSON.stringify(data);
    if (now !== last) redraw(element, draw(data));
    last = now;
  };
}
