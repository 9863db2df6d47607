// The buttons beside a finding or a worst case, which select its time in the strip.

/** @import { State } from "prof/state" */

/** @param {State} state */
export function moments(state) {
  const { time } = state.profile;
  for (const button of document.querySelectorAll("button.moment")) {
    if (time && button instanceof HTMLElement) {
      const slots = time.starts.length - 1;
      const [from, to] = [button.dataset.from, button.dataset.to].map(
        (nanoseconds) => Number(nanoseconds) / time.slot_ns,
      );
      const first = Math.min(Math.floor(from), slots - 1);
      const end = Math.min(Math.max(Math.ceil(to), first + 1), slots);
      button.onclick = () => {
        state.choose({ filter: { slots: [first, end], lane: null } });
        document.getElementById("time")?.scrollIntoView();
        document.getElementById("whole")?.focus({ preventScroll: true });
      };
    }
  }
}
