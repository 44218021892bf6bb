// A photo that can be zoomed, panned, clicked and painted on. Points are in the SVG's own units, the view's pixels,
// so they land on the same retina at any display size.

const MAX_ZOOM = 12;
const DRAG_PX = 5;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class Viewer {
  onPick = (points) => {};
  onZoom = () => {};
  pointerRadius = 6;
  #painting = false;
  #hidden = new Set();
  #drag = null;

  constructor(name) {
    this.root = document.getElementById(`${name}_viewer`);
    this.svg = this.root.querySelector(".photo");
    this.side = this.svg.viewBox.baseVal.width;
    this.#look(1, [this.side / 2, this.side / 2]);
    this.#point(this.centre);
    this.svg.addEventListener("pointerdown", (event) => this.#press(event));
    this.svg.addEventListener("pointermove", (event) => this.#move(event));
    this.svg.addEventListener("pointerup", () => this.#release(true));
    this.svg.addEventListener("pointercancel", () => this.#release(false));
    this.svg.addEventListener("keydown", (event) => this.#key(event));
    this.svg.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.#zoomBy(event.deltaY < 0 ? 1.25 : 0.8, this.#at(event));
    });
    this.root.querySelector(".zoom").addEventListener("click", ({ target }) => this.#control(target));
    this.root.addEventListener("change", ({ target }) => {
      this.#hidden[target.checked ? "delete" : "add"](target.dataset.layer);
      this.applySwitches();
    });
  }

  set painting(on) {
    this.#painting = on;
    this.root.classList.toggle("painting", on);
  }

  get empty() {
    return this.root.classList.contains("empty");
  }

  show(picture) {
    this.svg.querySelector("image").setAttribute("href", picture);
    this.root.classList.remove("empty");
  }

  clear(message) {
    this.svg.querySelector("image").removeAttribute("href");
    this.root.classList.add("empty");
    this.root.querySelector(".placeholder").textContent = message;
    this.#hidden.clear();
    this.root.classList.remove("red-free");
    this.root.querySelector("[data-view=red-free]").ariaPressed = false;
    this.#look(1, this.centre);
  }

  applySwitches() {
    for (const box of this.root.querySelectorAll("[data-layer]")) {
      box.checked = !this.#hidden.has(box.dataset.layer);
      this.svg.querySelector(`.layer.${box.dataset.layer}`).style.display = box.checked ? "" : "none";
    }
  }

  zoomTo(point) {
    this.#look(5, point);
  }

  #look(zoom, centre) {
    this.zoom = Math.min(Math.max(zoom, 1), MAX_ZOOM);
    const half = this.side / this.zoom / 2;
    this.centre = centre.map((value) => Math.min(Math.max(value, half), this.side - half));
    this.svg.setAttribute("viewBox", [this.centre[0] - half, this.centre[1] - half, 2 * half, 2 * half].join(" "));
    this.root.classList.toggle("zoomed", this.zoom > 1);
    if (this.zoom > 1) this.onZoom();
  }

  #zoomBy(factor, fixed = this.centre) {
    const zoom = Math.min(this.zoom * factor, MAX_ZOOM);
    this.#look(zoom, this.centre.map((value, axis) => fixed[axis] + ((value - fixed[axis]) * this.zoom) / zoom));
  }

  #control(button) {
    const factor = { in: 1.6, out: 1 / 1.6, fit: 1 / this.zoom }[button.dataset.view];
    if (factor) this.#zoomBy(factor);
    else if (button.dataset.view) button.ariaPressed = this.root.classList.toggle("red-free");
  }

  #at(event) {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.svg.getScreenCTM().inverse());
    return [x, y].map((value) => Math.round(10 * Math.min(Math.max(value, -this.side), 2 * this.side)) / 10);
  }

  #point(point) {
    this.pointer = point;
    const ring = this.svg.querySelector(".pointer");
    for (const [name, value] of Object.entries({ cx: point[0], cy: point[1], r: this.pointerRadius })) {
      ring.setAttribute(name, value);
    }
  }

  #press(event) {
    if (event.button !== 0) return;
    this.svg.setPointerCapture(event.pointerId);
    this.#drag = { x: event.clientX, y: event.clientY, points: [this.#at(event)], moved: false };
  }

  #move(event) {
    const point = this.#at(event);
    const drag = this.#drag;
    this.#point(point);
    if (!drag) return;
    drag.moved ||= Math.hypot(event.clientX - drag.x, event.clientY - drag.y) > DRAG_PX;
    if (this.#painting) {
      drag.points.push(point);
      this.#trace(drag.points);
    } else if (drag.moved) {
      this.#look(this.zoom, this.centre.map((value, axis) => value + drag.points[0][axis] - point[axis]));
    }
  }

  #release(completed) {
    const drag = this.#drag;
    this.#drag = null;
    this.#trace([]);
    if (completed && drag && (this.#painting || !drag.moved)) this.onPick(drag.points);
  }

  #trace(points) {
    const line = this.svg.querySelector(".stroke");
    line.setAttribute("points", points.join(" "));
    line.setAttribute("stroke-width", 2 * this.pointerRadius);
  }

  #key(event) {
    const arrow = ARROWS[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (arrow) {
      const step = (event.shiftKey ? 4 : 20) / this.zoom;
      this.#point(this.pointer.map((value, axis) => Math.min(Math.max(value + arrow[axis] * step, 0), this.side)));
      this.#look(this.zoom, this.pointer);
    } else if (event.key === "Enter" || event.key === " ") this.onPick([this.pointer]);
    else if (event.key === "+" || event.key === "=") this.#zoomBy(1.6, this.pointer);
    else if (event.key === "-") this.#zoomBy(1 / 1.6, this.pointer);
    else return;
    event.preventDefault();
  }
}
