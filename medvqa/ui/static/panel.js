// One tab of the page. Its actions run in order, and replies about a photo that has been replaced are dropped.

import { call } from "./server.js";
import { Viewer } from "./viewer.js";

export class Panel {
  #queue = Promise.resolve();
  #generation = 0;
  #pending = 0;

  constructor(name) {
    this.root = document.getElementById(name);
    this.error = document.getElementById(`${name}_error`);
    this.viewer = this.root.querySelector(".viewer") && new Viewer(name);
  }

  clear(message = "") {
    this.#generation += 1;
    this.error.textContent = "";
    this.viewer?.clear(message);
    for (const slot of this.root.querySelectorAll("[data-of-photo]")) slot.replaceChildren();
  }

  // Resolves to true if it worked, false if it failed, and undefined if it no longer matters.
  send(action, given, file) {
    const generation = this.#generation;
    const current = () => generation === this.#generation;
    this.root.ariaBusy = ++this.#pending > 0;
    this.#queue = this.#queue.then(async () => {
      try {
        const reply = current() && (await call(action, given, file));
        if (!current()) return undefined;
        this.error.textContent = "";
        this.#apply(reply);
        return true;
      } catch (error) {
        if (!current()) return undefined;
        this.error.textContent = error.message;
        this.error.scrollIntoView({ block: "nearest" });
        return false;
      } finally {
        this.root.ariaBusy = --this.#pending > 0;
      }
    });
    return this.#queue;
  }

  #apply({ slots = {}, picture, file }) {
    for (const [id, html] of Object.entries(slots)) fill(document.getElementById(id), html.trim());
    if (picture) this.viewer.show(picture);
    if (file) save(file);
    this.viewer?.applySwitches();
  }
}

function fill(slot, html) {
  if (slot.hasChildNodes() && slot.lastHtml === html) return;
  const controls = () => [...slot.querySelectorAll("button, input")];
  const focused = controls().indexOf(document.activeElement);
  slot.innerHTML = slot.lastHtml = html;
  if (focused >= 0) (controls()[focused] ?? controls()[0])?.focus();
}

function save({ name, content }) {
  const href = URL.createObjectURL(new Blob([content]));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
