// Polls the server for the current page, patches the DOM with the differences, and loads the visible panels.
"use strict";

const POLL_INTERVAL_MS = 2000;
const query = new URLSearchParams(location.search);
const panels = [...document.querySelectorAll("[data-panel]")];
// Loaded first, even outside the viewport. Model panels are deferred until then, so that they do not delay it.
const historyPanel = document.querySelector(".history");
const visiblePanels = new Set();

// Updates `current` in place to match `updated`, which preserves focus, selection and scroll position.
function patchNode(current, updated) {
  if (current.isEqualNode(updated)) return;
  if (current.nodeType !== Node.ELEMENT_NODE || current.nodeName !== updated.nodeName || current.id !== updated.id) {
    return current.replaceWith(updated);
  }
  if (current.nodeName === "DETAILS") updated.open = current.open;
  for (const name of current.getAttributeNames()) if (!updated.hasAttribute(name)) current.removeAttribute(name);
  for (const { name, value } of updated.attributes) current.setAttribute(name, value);
  const [oldChildren, newChildren] = [[...current.childNodes], [...updated.childNodes]];
  newChildren.forEach((child, index) => (oldChildren[index] ? patchNode(oldChildren[index], child) : current.append(child)));
  oldChildren.slice(newChildren.length).forEach((child) => child.remove());
}

function isBeingEdited(region) {
  return Boolean(region.querySelector("input:focus, textarea:focus, select:focus")) || getEditedNames(region).length > 0;
}

function parseHtml(html) {
  return new DOMParser().parseFromString(html, "text/html");
}

async function fetchOrThrow(url) {
  const response = await fetch(url, { headers: { "X-Polling": "1" } });
  if (response.ok) return response;
  const errorElement = parseHtml(await response.text()).querySelector("#error-message, .error");
  throw new Error(errorElement?.textContent ?? response.statusText);
}

async function refreshRegions() {
  const page = parseHtml(await (await fetchOrThrow(location.href)).text());
  for (const region of document.querySelectorAll("[data-live]")) {
    const updated = page.getElementById(region.id);
    if (!updated || isBeingEdited(region)) continue;
    patchNode(region, updated);
    // Once its dirty value flag is set, an input no longer reflects its `value` attribute.
    for (const input of region.querySelectorAll("input, textarea")) {
      Object.assign(input, { value: input.defaultValue, checked: input.defaultChecked });
    }
  }
}

function buildPanelUrl(panel) {
  const parameters = new URLSearchParams({ study: query.get("study"), panel: panel.dataset.panel });
  const outcomeSelect = document.getElementById("outcome");
  if (outcomeSelect) parameters.set("outcome", outcomeSelect.value);
  for (const select of panel.querySelectorAll("select")) if (select.value) parameters.set(select.name, select.value);
  if (panel.matches(".slices")) parameters.set("columns", Math.max(1, Math.min(6, Math.floor(panel.clientWidth / 230))));
  return `panel?${parameters}`;
}

// Returns the panel's URL and the change number of its snapshot. The panel is stale if `panel.loadedKey` differs.
function getCacheKey(panel) {
  return `${buildPanelUrl(panel)} ${document.getElementById("snapshot-status").dataset[panel.dataset.snapshotKind]}`;
}

async function loadPanel(panel) {
  const url = buildPanelUrl(panel);
  const { figure, caption, html } = await (await fetchOrThrow(url)).json();
  if (html !== undefined) {
    panel.innerHTML = html;
    panel.hidden = !html;
    return;
  }
  const element = panel.querySelector(".figure");
  const isFirstRender = !element.data;
  panel.hidden = !figure && isFirstRender && panel.hasAttribute("data-optional");
  panel.querySelector(".caption").textContent = caption;
  panel.querySelector(".scroll").hidden = !figure;
  if (!figure) return;
  await plotlyLoaded;
  if (buildPanelUrl(panel) === url) {
    // Selects the server's default `x` and `y`, so that the axes do not change when the importances do.
    for (const select of panel.querySelectorAll("select")) select.value ||= figure.layout.meta[select.name];
    panel.loadedKey = panel.loadedKey.replace(url, buildPanelUrl(panel));
  }
  await drawFigure(element, figure, buildPanelUrl(panel));
  if (isFirstRender) element.on("plotly_click", ({ points }) => openTrial(points[0].customdata));
}

function openTrial(uid) {
  if (uid) location.href = `trial?${new URLSearchParams({ study: query.get("study"), uid })}`;
}

// To limit server load, each snapshot kind has at most one request in flight, and off-screen panels are skipped.
const loadingKinds = new Set();
async function loadStalePanels(snapshotKind) {
  if (loadingKinds.has(snapshotKind)) return;
  loadingKinds.add(snapshotKind);
  const shouldLoad = (panel) =>
    panel.dataset.snapshotKind === snapshotKind &&
    (visiblePanels.has(panel) || panel.hidden || (panel === historyPanel && !panel.loadedKey)) &&
    panel.loadedKey !== getCacheKey(panel);
  for (let panel; (panel = panels.find(shouldLoad)); ) {
    panel.loadedKey = getCacheKey(panel);
    await loadPanel(panel).catch((error) => {
      (panel.querySelector(".caption") ?? panel).textContent = `Could not load this panel: ${error.message}`;
      setTimeout(() => (panel.loadedKey = null), 5 * POLL_INTERVAL_MS);
    });
    panel.removeAttribute("aria-busy");
    if (panel === historyPanel) loadStalePanels("model");
  }
  loadingKinds.delete(snapshotKind);
}

function refreshPanels() {
  loadStalePanels("trials");
  if (!historyPanel?.hasAttribute("aria-busy")) loadStalePanels("model");
}

async function pollServer() {
  const statusBadge = document.getElementById("connection-status");
  if (!document.hidden) {
    const errorMessage = await refreshRegions().then(() => "", (error) => error.message);
    const text = errorMessage ? `Not updating: ${errorMessage}` : "Live";
    if (statusBadge.textContent !== text) statusBadge.textContent = text;
    statusBadge.className = `badge ${errorMessage ? "failed" : "running"}`;
    if (!errorMessage) refreshPanels();
  }
  setTimeout(pollServer, POLL_INTERVAL_MS);
}

const plotlyLoaded = new Promise((resolve) => {
  if (panels.length) document.head.append(Object.assign(document.createElement("script"), { src: document.body.dataset.plotlyUrl, onload: resolve }));
});

const visibilityObserver = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) visiblePanels[isIntersecting ? "add" : "delete"](target);
    refreshPanels();
  },
  { rootMargin: "200px" },
);
panels.forEach((panel) => visibilityObserver.observe(panel));
refreshPanels();

document.addEventListener("change", ({ target }) => {
  if (target.id === "outcome") {
    query.set("outcome", target.value);
    history.replaceState(null, "", `?${query}`);
  }
  refreshPanels();
});
if (document.querySelector("[data-live]")) setTimeout(pollServer, POLL_INTERVAL_MS);
