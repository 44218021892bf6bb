// The retina viewer's script; gr.HTML gives it `element`, `props`, `watch` and `trigger`. Points are in the SVG's own
// units, the view's pixels, so they land on the same retina at any display size.

const DRAG_PX = 5;
const DOUBLE_CLICK = { ms: 500, px: 12 };
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const apart = (one, other) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY);

class Viewer {
  #pointerRadius = 6;
  #painting = false;
  #hidden = new Set(); // the labels that are unticked in the legend
  #fingers = new Map();
  #drag = null;
  #lastClick = null;
  #picture = "";
  #drawn = {};

  constructor(root) {
    this.root = root;
    this.svg = root.querySelector(".photo");
    this.image = root.querySelector("image");
    this.side = this.svg.viewBox.baseVal.width;
    this.#look(1, [this.side / 2, this.side / 2]);
    this.#point(this.centre);
    const on = (name, handle) => this.svg.addEventListener(name, handle, { passive: false });
    on("pointerdown", (event) => this.#press(event));
    on("pointermove", (event) => this.#move(event));
    on("pointerup", (event) => this.#release(event, true));
    on("pointercancel", (event) => this.#release(event, false));
    on("touchmove", (event) => event.touches.length > 1 && event.preventDefault()); // a pinch mustn't scroll the page
    on("keydown", (event) => this.#key(event));
    on("wheel", (event) => {
      event.preventDefault();
      this.#zoomBy(event.deltaY < 0 ? 1.25 : 0.8, this.#at(event));
    });
    root.querySelector(".zoom").addEventListener("click", ({ target }) => this.#control(target));
    root.addEventListener("change", ({ target }) => {
      this.#hidden[target.checked ? "delete" : "add"](target.value);
      this.#applySwitches();
    });
  }

  draw({ overlay = "", legend = "", tags = "", message = "", keep_zoom: keepZoom }, picture) {
    const isNew = picture !== this.#picture;
    if (isNew) {
      this.#picture = picture;
      this.showDetail(picture);
      if (!keepZoom) this.#reset();
    }
    this.root.classList.toggle("empty", !picture);
    this.root.querySelector(".placeholder").textContent = message;
    if (!isNew && overlay !== this.#drawn.overlay) this.#bringIntoView();
    for (const [name, html] of Object.entries({ overlay, legend, tags })) {
      if (html !== this.#drawn[name]) this.root.querySelector(`.${name}`).innerHTML = this.#drawn[name] = html;
    }
    this.#applySwitches();
  }

  // Swap in a sharper picture of the same retina, in reply to the event "viewer-zoom".
  showDetail(picture) {
    if (picture) this.image.setAttribute("href", picture);
    else this.image.removeAttribute("href");
  }

  setPointer(radius, painting) {
    this.#pointerRadius = radius;
    this.#painting = this.root.classList.toggle("painting", painting);
  }

  zoomTo(point) {
    this.#look(5, point);
    this.#bringIntoView();
  }

  // On a phone, an answer may be asked for far below its evidence. An observer sees through a Space's frame.
  #bringIntoView() {
    const observer = new IntersectionObserver(([seen]) => {
      observer.disconnect();
      if (seen.intersectionRatio < 0.6) this.svg.scrollIntoView({ block: "nearest", behavior: "smooth" });
    });
    observer.observe(this.root.querySelector(".stage"));
  }

  #reset() {
    this.#hidden.clear();
    this.#setRedFree(false);
    this.#look(1, this.centre);
  }

  #setRedFree(on) {
    this.root.querySelector("[data-view=red-free]").ariaPressed = on;
    this.image.style.filter = on ? `url(#${this.root.querySelector("filter").id})` : "";
  }

  #applySwitches() {
    for (const box of this.root.querySelectorAll(".legend input")) box.checked = !this.#hidden.has(box.value);
    for (const layer of this.svg.querySelectorAll(".layer")) {
      layer.style.display = this.#hidden.has(layer.dataset.layer) ? "none" : "";
    }
  }

  #look(zoom, centre) {
    this.zoom = Math.min(Math.max(zoom, 1), MAX_ZOOM);
    const half = this.side / this.zoom / 2;
    this.centre = centre.map((value) => Math.min(Math.max(value, half), this.side - half));
    this.svg.setAttribute("viewBox", [this.centre[0] - half, this.centre[1] - half, 2 * half, 2 * half].join(" "));
    if (this.root.classList.toggle("zoomed", this.zoom > 1) && this.image.getAttribute("href") === this.#picture) {
      this.root.dispatchEvent(new Event("viewer-zoom", { bubbles: true }));
    }
  }

  #zoomBy(factor, fixed = this.centre) {
    const zoom = Math.min(Math.max(this.zoom * factor, 1), MAX_ZOOM);
    this.#look(zoom, this.centre.map((value, axis) => fixed[axis] + ((value - fixed[axis]) * this.zoom) / zoom));
  }

  #control(button) {
    const factor = { in: 1.6, out: 1 / 1.6, fit: 1 / this.zoom }[button.dataset.view];
    if (factor) this.#zoomBy(factor);
    else if (button.dataset.view) this.#setRedFree(button.ariaPressed !== "true");
  }

  #at({ clientX, clientY }) {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(this.svg.getScreenCTM().inverse());
    return [x, y].map((value) => Math.round(10 * Math.min(Math.max(value, -this.side), 2 * this.side)) / 10);
  }

  #point(point) {
    this.pointer = point;
    const ring = this.svg.querySelector(".pointer");
    for (const [name, value] of Object.entries({ cx: point[0], cy: point[1], r: this.#pointerRadius })) {
      ring.setAttribute(name, value);
    }
  }

  #press(event) {
    if (event.button !== 0) return;
    this.svg.setPointerCapture(event.pointerId);
    if (event.isPrimary) this.#fingers.clear();
    this.#fingers.set(event.pointerId, event);
    // A second finger makes it a pinch, which neither clicks nor paints.
    this.#drag = this.#fingers.size > 1 ? null : { start: event, points: [this.#at(event)], moved: false };
    this.#trace([]);
  }

  #move(event) {
    if (this.#fingers.size === 2 && this.#fingers.has(event.pointerId)) return this.#pinch(event);
    if (this.#fingers.has(event.pointerId)) this.#fingers.set(event.pointerId, event);
    const point = this.#at(event);
    const drag = this.#drag;
    this.#point(point);
    if (!drag) return;
    drag.moved ||= apart(event, drag.start) > DRAG_PX;
    if (this.#painting) {
      drag.points.push(point);
      this.#trace(drag.points);
    } else if (drag.moved) this.#pan(point, drag.points[0]);
  }

  #pinch(event) {
    const before = this.#fingers.get(event.pointerId);
    const [, still] = [...this.#fingers].find(([id]) => id !== event.pointerId);
    const middle = ({ clientX, clientY }) => ({ clientX: (clientX + still.clientX) / 2, clientY: (clientY + still.clientY) / 2 });
    const held = this.#at(middle(before));
    this.#fingers.set(event.pointerId, event);
    this.#zoomBy(Math.max(apart(event, still), 1) / Math.max(apart(before, still), 1), held);
    this.#pan(this.#at(middle(event)), held);
  }

  // Move the picture so that `held` lies where `under` is now.
  #pan(under, held) {
    this.#look(this.zoom, this.centre.map((value, axis) => value + held[axis] - under[axis]));
  }

  #release(event, completed) {
    const drag = this.#drag;
    this.#fingers.delete(event.pointerId);
    this.#drag = null;
    this.#trace([]);
    if (!completed || !drag || (drag.moved && !this.#painting)) return;
    const last = this.#lastClick;
    this.#lastClick = drag.moved ? null : event;
    const isDouble = last && event.timeStamp - last.timeStamp < DOUBLE_CLICK.ms && apart(event, last) < DOUBLE_CLICK.px;
    if (drag.moved || !isDouble) this.#pick(drag.points);
  }

  #pick(points) {
    trigger("pick", { points, zoom: this.zoom });
  }

  #trace(points) {
    const line = this.svg.querySelector(".stroke");
    line.setAttribute("points", points.join(" "));
    line.setAttribute("stroke-width", 2 * this.#pointerRadius);
  }

  #key(event) {
    const arrow = ARROWS[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (arrow) {
      const step = (event.shiftKey ? 4 : 20) / this.zoom;
      this.#point(this.pointer.map((value, axis) => Math.min(Math.max(value + arrow[axis] * step, 0), this.side)));
      this.#look(this.zoom, this.pointer);
    } else if (event.key === "Enter" || event.key === " ") event.repeat || this.#pick([this.pointer]);
    else if (event.key === "+" || event.key === "=") this.#zoomBy(1.6, this.pointer);
    else if (event.key === "-") this.#zoomBy(1 / 1.6, this.pointer);
    else return;
    event.preventDefault();
  }
}

const root = element.querySelector(".viewer");
root.viewer = new Viewer(root);
const draw = () => root.viewer.draw(props.value || {}, props.picture || "");
watch(["value", "picture"], draw);
draw();
