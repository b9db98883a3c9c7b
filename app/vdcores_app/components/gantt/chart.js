// The chart's state and controls, and the function that Streamlit calls.

const NARROWEST_NS = 100;
const FRAME_BUDGET_MS = 20;
const SETTLE_MS = 120;

class Chart {
  constructor(root, trace) {
    this.find = (selector) => root.querySelector(selector);
    this.findAll = (selector) => root.querySelectorAll(selector);
    this.canvas = this.find("canvas");
    this.trace = trace;
    this.view = { from: 0, to: trace.duration };
    this.options = {};
    this.find(".causes").replaceChildren(...trace.causes.map(keyElement));
    this.bindToolbar();
    this.bindPointer();
    this.bindKeys();
    this.choose({ view: "few", colour: "operator", firstSm: 0 });
    this.resizes = new ResizeObserver(() => this.redraw());
    this.resizes.observe(this.canvas);
  }

  get scene() {
    const { trace, layout, view, options } = this;
    return { trace, layout, view, options, width: Math.max(1, this.canvas.clientWidth - GUTTER) };
  }

  choose(options) {
    Object.assign(this.options, options);
    this.layout = layOut(this.trace, this.options);
    for (const button of this.findAll("[data-option]")) {
      button.setAttribute("aria-pressed", this.options[button.dataset.option] === button.value);
    }
    const work = this.options.colour === "wait" ? [ANY_WORK] : this.trace.operators;
    this.find(".operators").replaceChildren(...work.map(keyElement));
    this.find(".first-sm").hidden = this.options.view === "all" || this.trace.sms <= FEW_SMS;
    this.redraw();
  }

  show(from, length) {
    from = clamp(from, 0, this.trace.duration - length);
    this.view = { from, to: from + length };
    this.hideTooltip();
    // Where painting every span is too slow for a frame, the last picture moves until the view settles.
    clearTimeout(this.settling);
    if (!(this.spans?.costMs > FRAME_BUDGET_MS)) return this.redraw();
    this.settling = setTimeout(() => this.redraw(), SETTLE_MS);
    this.requestFrame();
  }

  // Widens the view by `factor`, and keeps the time at `anchor` (0 to 1, from the left) where it is.
  zoom(factor, anchor = 0.5) {
    const before = this.view.to - this.view.from;
    const after = Math.min(Math.max(before * factor, NARROWEST_NS), this.trace.duration);
    this.show(this.view.from + (before - after) * anchor, after);
  }

  pan(pixels) {
    const length = this.view.to - this.view.from;
    this.show(this.view.from + (pixels * length) / this.scene.width, length);
  }

  redraw() {
    this.spans = undefined;
    this.requestFrame();
  }

  paintSpans(scene) {
    const began = performance.now();
    return { sheet: rasterise(scene), view: scene.view, costMs: performance.now() - began };
  }

  requestFrame() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = undefined;
      const { scene } = this;
      draw(this.canvas, scene, (this.spans ??= this.paintSpans(scene)));
      const { from, to } = scene.view;
      const spans = formatNumber(this.trace.busy.length);
      this.find(".status").textContent = `${spans} spans · ${formatTime(from)} to ${formatTime(to)}`;
    });
  }

  bindToolbar() {
    for (const button of this.findAll("[data-option]")) {
      button.onclick = () => this.choose({ [button.dataset.option]: button.value });
    }
    for (const button of this.findAll("[data-zoom]")) button.onclick = () => this.zoom(+button.dataset.zoom);
    const input = this.find("input");
    input.max = Math.max(0, this.trace.sms - FEW_SMS);
    input.oninput = () => this.choose({ firstSm: clamp(Math.floor(+input.value), 0, +input.max) });
  }

  bindPointer() {
    const { canvas } = this;
    let draggedTo;
    canvas.onwheel = (event) => {
      if (event.offsetX < GUTTER) return; // over the names, the wheel scrolls the page
      event.preventDefault();
      if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) return this.pan(event.deltaX);
      const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
      this.zoom(Math.exp(pixels * (event.ctrlKey ? 0.01 : 0.003)), (event.offsetX - GUTTER) / this.scene.width);
    };
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      draggedTo = event.clientX;
    };
    canvas.onpointermove = (event) => {
      if (draggedTo === undefined) return this.showTooltip(event.offsetX, event.offsetY);
      this.pan(draggedTo - event.clientX);
      draggedTo = event.clientX;
    };
    canvas.onlostpointercapture = () => (draggedTo = undefined);
    canvas.onpointerleave = () => this.hideTooltip();
    canvas.ondblclick = () => this.zoom(Infinity);
  }

  bindKeys() {
    const actions = {
      ArrowLeft: () => this.pan(-100),
      ArrowRight: () => this.pan(100),
      ArrowUp: () => this.zoom(0.7),
      ArrowDown: () => this.zoom(1 / 0.7),
      Home: () => this.zoom(Infinity),
    };
    this.canvas.onkeydown = (event) => {
      if (!(event.key in actions)) return;
      event.preventDefault();
      actions[event.key]();
    };
  }

  showTooltip(x, y) {
    if (x < GUTTER) return this.hideTooltip();
    const [cursor, tooltip] = [this.find(".cursor"), this.find(".tooltip")];
    tooltip.replaceChildren(...describePoint(this.scene, x, y));
    tooltip.hidden = !tooltip.hasChildNodes();
    cursor.hidden = false;
    cursor.style.left = `${x}px`;
    const beside = (at, size, room) => `${Math.max(0, at + 14 + size > room ? at - 14 - size : at + 14)}px`;
    tooltip.style.left = beside(x, tooltip.offsetWidth, this.canvas.clientWidth);
    tooltip.style.top = beside(y, tooltip.offsetHeight, this.layout.height);
  }

  hideTooltip() {
    this.find(".cursor").hidden = this.find(".tooltip").hidden = true;
  }
}

const charts = new WeakMap();

// Streamlit calls this again after a rerun or a change of theme. The chart stays, with its zoom.
export default function mount({ parentElement, data }) {
  const root = parentElement.querySelector(".gantt");
  if (!charts.has(root)) charts.set(root, readTrace(data).then((trace) => new Chart(root, trace)));
  charts.get(root).then(
    (chart) => chart.redraw(),
    (error) => (root.querySelector(".status").textContent = `The trace could not be drawn: ${error.message}`),
  );
  return () => charts.get(root).then((chart) => chart.resizes.disconnect());
}
