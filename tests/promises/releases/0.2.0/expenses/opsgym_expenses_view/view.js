// The claim, and a button for each decision.

import { button, card, h, muted, title } from "../../static/view-kit.js";

export const summarise = ({ decision }) => ({ name: decision });

export function draw({ observation: { claim, claims_left }, act }) {
  if (!claim) return card("Claims", muted("Every claim is decided."));
  const choice = (decision) => button(title(decision), () => act({ decision }));
  return card(
    `Claims left: ${claims_left}`,
    h("p.lead", `A ${claim.category} for $${claim.dollars}, ${claim.has_receipt ? "with" : "without"} a receipt.`),
    act && h(".row", ["approve", "reject", "refer"].map(choice)),
  );
}
