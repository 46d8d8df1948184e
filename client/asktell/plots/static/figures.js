// Renders Plotly figures with the page's CSS colors, and restyles them when the color scheme changes.
"use strict";

function buildPlotlyTemplate() {
  const style = getComputedStyle(document.body);
  const [text, muted, border, surface] = ["text", "muted", "border", "surface"].map((name) => style.getPropertyValue(`--${name}`));
  const axis = { gridcolor: border, linecolor: border, title: { font: { color: text, size: 12 } } };
  const transparent = "rgba(0,0,0,0)";
  return {
    layout: {
      font: { family: style.fontFamily, color: muted, size: 12 },
      paper_bgcolor: transparent,
      plot_bgcolor: transparent,
      xaxis: { ...axis, showline: true },
      yaxis: axis,
      annotationdefaults: { font: { color: text, size: 11 }, bgcolor: `${surface}c0` },
      hoverlabel: { bgcolor: surface, bordercolor: muted, font: { color: text }, align: "left" },
      modebar: { bgcolor: transparent, color: muted, activecolor: text },
    },
  };
}

// A container's width changes without a window resize when an adjacent panel is shown or hidden.
const resizeObserver = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    const svgWidth = target.querySelector(".main-svg")?.clientWidth;
    if (svgWidth && Math.abs(svgWidth - target.clientWidth) > 1) Plotly.Plots.resize(target);
  }
});

// Zoom and trace visibility persist across calls with the same `viewKey`.
function drawFigure(element, figure, viewKey = "") {
  const isTouchDevice = matchMedia("(pointer: coarse)").matches; // dragging must scroll the page, not zoom
  element.style.minWidth = `${figure.layout.meta?.min_width ?? 0}px`;
  element.style.height = `${figure.layout.height}px`;
  const layout = { ...figure.layout, template: buildPlotlyTemplate(), uirevision: `view ${viewKey}`, dragmode: !isTouchDevice && "zoom" };
  const config = { displaylogo: false, modeBarButtons: [["resetScale2d", "toImage"]] };
  resizeObserver.observe(element);
  return Plotly.react(element, figure.data, layout, isTouchDevice ? { ...config, displayModeBar: false } : config);
}

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const element of document.querySelectorAll(".js-plotly-plot")) Plotly.relayout(element, { template: buildPlotlyTemplate() });
});
