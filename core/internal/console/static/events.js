// @ts-check
// How any part of the console asks the frame for a new drawing or for new data.

export const events = new EventTarget();

/** Draws the page again. */
export function redraw() {
  events.dispatchEvent(new Event('redraw'));
}

/** Reads the stores and processors again now, as after an action that changed them. */
export function refresh() {
  events.dispatchEvent(new Event('refresh'));
}
