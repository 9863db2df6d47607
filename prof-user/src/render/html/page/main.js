// Puts the views on the page. Each makes its section from the state, or none if it has no data.

import { load } from "prof/data";
import { details } from "prof/details";
import { element } from "prof/dom";
import { flame } from "prof/flame";
import { moments } from "prof/moments";
import { link } from "prof/profile";
import { State } from "prof/state";
import { strip } from "prof/strip";
import { table } from "prof/table";

/**
 * The code with the most ticks of its own, or failing that the first marker.
 * @param {State} state
 */
function hottest({ profile, counts }) {
  const ticks = profile.functions.map(({ is_code }, id) =>
    is_code ? counts.functions.own[id] : 0,
  );
  return ticks.reduce((best, own, id) => (own > ticks[best] ? id : best), 0);
}

const state = new State(link(await load()));
// A traced capture may have no samples.
const hasSamples = state.counts.all > 0;
state.choose({ chosen: hasSamples ? hottest(state) : -1 });
const sections = hasSamples
  ? [
      strip(state),
      flame(state),
      element("div", { className: "columns" }, table(state), details(state)),
    ]
  : [];
document.querySelector("main")?.replaceChildren(...sections.filter((it) => it !== null));
moments(state);
