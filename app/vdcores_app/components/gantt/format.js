// Numbers and names as text. Names come from users' files, so they only ever become text nodes.

function formatNumber(value, decimals = 0) {
  return value.toLocaleString("en-US", { maximumFractionDigits: decimals });
}

function formatTime(ns) {
  return `${formatNumber(ns / 1e3, 3)} µs`;
}

function formatBytes(bytes) {
  return bytes < 1024 ? `${bytes} B` : `${formatNumber(bytes / 1024, 1)} KB`;
}

// The smallest of 1, 2 or 5 times a power of ten that is at least `value`.
function roundStep(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= value);
}

function textElement(text, className = "") {
  return Object.assign(document.createElement("span"), { textContent: text, className });
}

function keyElement({ name, colour }) {
  const element = textElement(name, "key");
  element.style.setProperty("--colour", colour);
  return element;
}
