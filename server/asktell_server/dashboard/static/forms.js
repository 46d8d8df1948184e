// Keeps each trial's unsaved fields as a draft in sessionStorage, so that they survive navigation and a login.
// A draft includes the hidden version and original values, so a restored draft still detects a conflict.
"use strict";

const DRAFT_KEY_PREFIX = `asktell-draft ${new URL(".", location).pathname} `;
const entryForm = document.getElementById("entry");

function getFieldText(input) {
  return input.type === "checkbox" && !input.checked ? "" : input.value;
}

function getEditedNames(container) {
  return [...container.querySelectorAll("[name$='.original']")].flatMap((original) => {
    const name = original.name.replace(/\.original$/, "");
    return getFieldText(entryForm.elements[name]).trim() === original.value ? [] : [name];
  });
}

function listDrafts() {
  const keys = Object.keys(sessionStorage).filter((key) => key.startsWith(DRAFT_KEY_PREFIX));
  return keys.map((key) => ({ key, ...JSON.parse(sessionStorage[key]) }));
}

function saveDraft(group) {
  const key = DRAFT_KEY_PREFIX + group.dataset.trialUid;
  const editedNames = getEditedNames(group);
  if (!editedNames.length) return sessionStorage.removeItem(key);
  const inputs = [...group.querySelectorAll("[name]")].filter((input) => !input.name.endsWith(".confirmed"));
  sessionStorage[key] = JSON.stringify({
    ...group.dataset,
    editedNames,
    formId: entryForm.elements.form_id.value,
    studyUid: entryForm.elements.study_uid.value,
    fields: Object.fromEntries(inputs.map((input) => [input.name, getFieldText(input)])),
  });
}

function restoreDraft(draft, group) {
  for (const input of group.querySelectorAll("[name]")) {
    if (input.name in draft.fields) input[input.type === "checkbox" ? "checked" : "value"] = draft.fields[input.name];
  }
  saveDraft(group);
}

function showDraftNotice(draft, isRestored) {
  const notice = document.getElementById("draft-notice").content.firstElementChild.cloneNode(true);
  Object.assign(notice.querySelector("a"), { href: draft.trialUrl, textContent: `Trial ${draft.trialId}` });
  notice.querySelector(isRestored ? ".not-restored" : ".restored").remove();
  notice.querySelector("button").addEventListener("click", () => {
    sessionStorage.removeItem(draft.key);
    location.replace(location.href);
  });
  entryForm.before(notice);
}

function loadDrafts() {
  const groups = [...entryForm.querySelectorAll("[data-trial-uid]")];
  // The server has stored the fields of the submitted form, or has sent them back on this page.
  for (const { key, formId } of listDrafts()) {
    if (formId === entryForm.dataset.submittedFormId) sessionStorage.removeItem(key);
  }
  const returnedGroups = groups.filter((group) => getEditedNames(group).length);
  returnedGroups.forEach(saveDraft);
  for (const draft of listDrafts().sort((a, b) => a.trialId - b.trialId)) {
    const group = groups.find((group) => group.dataset.trialUid === draft.trialUid);
    if (draft.studyUid !== entryForm.elements.study_uid.value || returnedGroups.includes(group)) continue;
    const isRestorable = group && draft.editedNames.every((name) => entryForm.elements[name]);
    if (isRestorable) restoreDraft(draft, group);
    if (isRestorable || "shouldListDrafts" in entryForm.dataset) showDraftNotice(draft, isRestorable);
  }
}

if (entryForm) {
  loadDrafts();
  entryForm.addEventListener("input", ({ target }) => {
    const group = target.closest("[data-trial-uid]");
    if (group) saveDraft(group);
  });
}

document.getElementById("logout")?.addEventListener("submit", () => {
  for (const { key } of listDrafts()) sessionStorage.removeItem(key);
});
// Enter would activate the form's first button, which only saves.
document.getElementById("ask-fields")?.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !event.target.matches("input")) return;
  event.preventDefault();
  event.currentTarget.querySelector("button").click();
});
document.querySelector("[aria-invalid]")?.focus();
document.getElementById("print")?.addEventListener("click", () => print());

// The server checks the definition while the constraints are typed. Only the latest response is shown.
const CHECK_DELAY_MS = 400;
let checkTimer;
document.getElementById("constraints")?.addEventListener("input", ({ target: { form } }) => {
  clearTimeout(checkTimer);
  const timer = (checkTimer = setTimeout(async () => {
    const body = new FormData(form);
    body.set("action", "check");
    const response = await fetch(form.getAttribute("action"), { method: "POST", body });
    const result = parseHtml(await response.text()).getElementById("definition-check");
    if (result && timer === checkTimer) document.getElementById("definition-check").replaceChildren(...result.childNodes);
  }, CHECK_DELAY_MS));
});
