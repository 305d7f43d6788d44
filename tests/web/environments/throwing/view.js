export function draw() {
  throw new Error("<b>no drawing</b>");
}

export const summarise = draw;
