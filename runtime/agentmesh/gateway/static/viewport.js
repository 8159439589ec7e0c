// Pans and zooms a drawing.

const MARGIN = 28;
const READABLE_SCALE = 0.55;

export class Viewport {
  #x = 0;
  #y = 0;
  #scale = 1;
  #isMoved = false;

  constructor(canvas, scene) {
    Object.assign(this, { canvas, scene });
    new ResizeObserver(() => this.#isMoved || this.#open()).observe(canvas);
    canvas.addEventListener(
      "pointermove",
      (event) => event.buttons === 1 && this.#pan(event.movementX, event.movementY),
    );
    canvas.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
  }

  /** Until the user moves it, the view is of the whole drawing, or of its start if the whole would be unreadable. */
  frame(bounds, start) {
    Object.assign(this, { bounds, start });
    if (!this.#isMoved) this.#open();
  }

  fit() {
    const { x, y, width, height } = this.bounds;
    this.#centre(x + width / 2, y + height / 2, this.#scaleToFit());
  }

  zoom(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const by = Math.min(2.5, Math.max(this.#scaleToFit() / 2, this.#scale * factor)) / this.#scale;
    this.#scale *= by;
    this.#pan((this.#x - x) * (by - 1), (this.#y - y) * (by - 1));
  }

  reveal({ x, y, width }) {
    const offCentre = (shift, at, size) =>
      Math.abs(shift + at * this.#scale - size / 2) > (size - width * this.#scale) / 2;
    const isHidden = offCentre(this.#x, x, this.canvas.clientWidth) || offCentre(this.#y, y, this.canvas.clientHeight);
    if (!isHidden && this.#scale >= READABLE_SCALE) return;
    this.#isMoved = true;
    this.#centre(x, y, Math.max(this.#scale, 0.8));
  }

  #open() {
    if (!this.bounds || !this.canvas.clientWidth) return;
    if (this.#scaleToFit() >= READABLE_SCALE) return this.fit();
    const inwards = (this.canvas.clientWidth / 2 - MARGIN) / 0.7 - this.start.width / 2;
    this.#centre(this.start.x + inwards, this.start.y, 0.7);
  }

  #scaleToFit() {
    const { clientWidth, clientHeight } = this.canvas;
    return Math.min(
      1.1,
      (clientWidth - 2 * MARGIN) / this.bounds.width,
      (clientHeight - 2 * MARGIN) / this.bounds.height,
    );
  }

  /** A plain wheel is left to the page. A pinch comes as a wheel with Ctrl. */
  #onWheel(event) {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const { left, top } = this.canvas.getBoundingClientRect();
    this.zoom(Math.exp(-Math.max(-30, Math.min(30, event.deltaY)) / 120), event.clientX - left, event.clientY - top);
  }

  #pan(x, y) {
    this.#isMoved = true;
    this.#place(this.#x + x, this.#y + y, this.#scale);
  }

  #centre(x, y, scale) {
    this.#place(this.canvas.clientWidth / 2 - x * scale, this.canvas.clientHeight / 2 - y * scale, scale);
  }

  #place(x, y, scale) {
    [this.#x, this.#y, this.#scale] = [x, y, scale];
    this.scene.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
  }
}
