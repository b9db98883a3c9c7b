// Where everything lies, from top to bottom, in CSS pixels.

const GUTTER = 108;
const FEW_SMS = 3;
const OVERVIEW = {
  axis: { top: 0, height: 20 },
  layers: { top: 22, height: 15 },
  operators: { top: 38, height: 22 },
  loading: { top: 64, height: 38 },
  computing: { top: 106, height: 38 },
  bottom: 146,
};
const HEADING_HEIGHT = 24;
const WAIT_STRIP = 3;
const BUSY_HEIGHTS = { [TILES]: 30, [OPERANDS]: 14, [COMPUTE]: 20, [STORE]: 14 };

// A band draws one row: `tracks` tracks of busy spans and, in the `strip` below them, its waits.
function layOut(trace, options) {
  const layout = { headings: [], bands: [], height: OVERVIEW.bottom };
  const heading = (text) => {
    layout.headings.push({ text, top: layout.height });
    layout.height += HEADING_HEIGHT;
  };
  const band = (sm, lane, shape, gap) => {
    const height = shape.tracks * shape.trackHeight + shape.strip;
    layout.bands.push({ sm, lane, row: rowOf(trace, sm, lane), top: layout.height, height, ...shape });
    layout.height += height + gap;
  };
  (options.view === "all" ? layOutByLane : layOutBySm)(trace, options, heading, band);
  return layout;
}

function layOutBySm(trace, { firstSm }, heading, band) {
  for (let sm = firstSm; sm < Math.min(firstSm + FEW_SMS, trace.sms); sm++) {
    heading(`SM ${sm}`);
    trace.lanes.forEach((name, lane) => {
      const tracks = stackRow(trace, rowOf(trace, sm, lane));
      const trackHeight = Math.max(2, Math.ceil(BUSY_HEIGHTS[lane] / tracks));
      band(sm, lane, { name, tracks, trackHeight, strip: WAIT_STRIP }, 3);
    });
  }
}

// Hundreds of interleaved lanes look like noise, so lanes of one kind go together.
function layOutByLane(trace, _options, heading, band) {
  const trackHeight = clamp(Math.floor(160 / trace.sms), 1, 12);
  const namedEvery = roundStep(Math.max(1, 20 / trackHeight));
  trace.lanes.forEach((laneName, lane) => {
    heading(laneName);
    for (let sm = 0; sm < trace.sms; sm++) {
      band(sm, lane, { name: sm % namedEvery ? "" : `SM ${sm}`, tracks: 1, trackHeight, strip: 0 }, 0);
    }
  });
}
