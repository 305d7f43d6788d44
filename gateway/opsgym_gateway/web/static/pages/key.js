// Takes an API key. It also stands in for any page that was refused for want of one.

import { go, reload } from "../lib/address.js";
import * as api from "../lib/api.js";
import { h } from "../lib/dom.js";
import { recall, remember } from "../lib/memory.js";
import { button, field, form, input, submit } from "../parts/controls.js";
import { card, heading } from "../parts/layout.js";
import { guard } from "../parts/states.js";

export default function key({ refusal }) {
  const notice = h("");
  const use = guard(notice)(async ({ secret, lasting }) => {
    await api.get("v1/envs", {}, { key: secret.trim() });
    remember("key", secret.trim(), Boolean(lasting));
    if (refusal) reload();
    else go("");
  });
  const forget = () => {
    remember("key", null);
    // A whole reload, so that nothing which the key fetched stays in memory.
    location.reload();
  };
  const shape = {
    type: "password",
    required: true,
    pattern: "\\s*[!-~]+\\s*",
    title: "A key has no spaces or accents.",
  };
  return h(
    ".narrow.stack",
    heading("API key", refusal?.code === "key_required" ? "This server needs one." : refusal?.message),
    card(
      null,
      h(
        "p",
        "Ask whoever runs this server for a key, or make one there with ",
        h("code", "opsgym keys create NAME"),
        ".",
      ),
      form(
        "stack",
        use,
        field("Key", input("secret", shape)),
        h("label.row", input("lasting", { type: "checkbox" }), "Remember it beyond this tab"),
        notice,
        h(".row", submit("Use this key"), recall("key") && button("Forget the current key", forget)),
      ),
    ),
  );
}
