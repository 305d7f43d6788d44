// The form for an API key. It is also shown in place of any page that got a 401.

import { button, field, form, input, submit } from "../components/controls.js";
import { card, heading } from "../components/layout.js";
import { exclusive } from "../components/page-states.js";
import { go, reload } from "../lib/address.js";
import * as api from "../lib/api.js";
import { h } from "../lib/dom.js";
import { forgetEpisodes } from "../lib/live-episode.js";
import { getStored, setStored } from "../lib/storage.js";

export default function key({ error }) {
  const notice = h("");
  const use = exclusive(notice)(async ({ secret, persistent }) => {
    await api.get("v1/envs", {}, { key: secret.trim() });
    setStored("key", secret.trim(), Boolean(persistent));
    forgetEpisodes();
    if (error) reload();
    else go("");
  });
  const forget = () => {
    setStored("key", null);
    forgetEpisodes();
    // A full reload clears everything that was fetched with the key.
    location.reload();
  };
  const attributes = {
    type: "password",
    required: true,
    pattern: "\\s*[!-~]+\\s*",
    title: "A key has no spaces or accents.",
  };
  return h(
    ".narrow.stack",
    heading("API key", error?.code === "key_required" ? "This server needs one." : error?.message),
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
        field("Key", input("secret", attributes)),
        h("label.row", input("persistent", { type: "checkbox" }), "Remember it beyond this tab"),
        notice,
        h(".row", submit("Use this key"), getStored("key") && button("Forget the current key", forget)),
      ),
    ),
  );
}
