// Reads the spatial floor from its prose, since that is all that an observation has.

export const AISLES = ["A", "B", "C", "D"];
export const ROWS = 10;
export const ZONES = ["RECEIVING", "BULK_STORAGE_WEST", "BULK_STORAGE_EAST", "SHIPPING"];

export const zoneOf = (aisle, row) => (row <= 2 ? 0 : row >= 9 ? 3 : aisle < 2 ? 1 : 2);

const SIGNS = { east: 1, west: -1, south: 1, north: -1 };
const within = (value, least, most) => Math.min(Math.max(value, least), most);

/** Each item as `{id, name, aisle, row}`, where it stands after the moves so far. Aisles count from 0. */
export function itemsOf(description) {
  const [, placings, moves] = description.split("\n");
  const items = placings.split(". ").map((sentence) => {
    const [, name, id] = sentence.match(/[Tt]he ([a-z ]+) \((ITM-\d+)\)/);
    return {
      id,
      name,
      aisle: AISLES.indexOf(sentence.match(/[Aa]isle ([A-D])/)[1]),
      row: +sentence.match(/row (\d+)/)[1],
    };
  });
  for (const sentence of moves?.split(". ") ?? []) {
    const mover = items.find((item) => sentence.includes(item.id));
    const leg = (unit) => {
      const found = sentence.match(new RegExp(`(\\d+) ${unit}s? (\\w+)`));
      return found ? found[1] * SIGNS[found[2]] : 0;
    };
    const aisle = within(mover.aisle + leg("aisle"), 0, AISLES.length - 1);
    const row = within(mover.row + leg("row"), 1, ROWS);
    const cleared = items.find((item) => item.aisle === aisle && item.row === row);
    if (cleared) Object.assign(cleared, { aisle: mover.aisle, row: mover.row });
    Object.assign(mover, { aisle, row });
  }
  return items;
}
