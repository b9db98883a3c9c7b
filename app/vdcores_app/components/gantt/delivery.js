// A trace is large and never changes, so a component of its own brings it and the chart collects it here.

const deliveries = (globalThis.vdcoresDeliveries ??= new Map());

function delivery(name) {
  if (!deliveries.has(name)) {
    const entry = {};
    entry.bytes = new Promise((resolve) => (entry.arrive = resolve));
    deliveries.set(name, entry);
  }
  return deliveries.get(name);
}
