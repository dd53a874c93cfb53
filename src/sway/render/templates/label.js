// Shows one step at a time. `labels` holds the label of each step so far, in the page's order.
const byId = (id) => document.getElementById(id);
const { key, column } = byId("labeller").dataset;
const steps = [...document.querySelectorAll(".step")];
const choices = [...document.querySelectorAll("[data-label]")];
// All local files may share one storage, so the name is a hash of what this page asks.
const storageName = `sway-labels-${key}`;
let labels = [];

function load() {
  try {
    labels = JSON.parse(localStorage.getItem(storageName)) ?? [];
  } catch {
    byId("unkept").hidden = false;
  }
  show();
}

function change(to) {
  labels = to;
  try {
    localStorage.setItem(storageName, JSON.stringify(labels));
  } catch {
    byId("unkept").hidden = false;
  }
  show();
}

function show() {
  const current = steps[labels.length];
  const isNewItem = current?.parentElement.hidden;
  for (const step of steps) {
    step.hidden = step !== current;
    step.parentElement.hidden = step.parentElement !== current?.parentElement;
  }
  byId("done").hidden = Boolean(current);
  for (const button of choices) button.disabled = !current;
  byId("undo").disabled = byId("save").disabled = labels.length === 0;
  const last = choices.find((button) => button.dataset.label === JSON.stringify(labels.at(-1)));
  const said = last ? `. Last:${last.lastChild.textContent}` : "";
  byId("count").textContent = `${labels.length} of ${steps.length} labelled${said}`;
  Object.assign(document.querySelector("progress"), { max: steps.length, value: labels.length });
  if (isNewItem) scrollTo(0, 0);
  else current?.scrollIntoView();
}

function save() {
  const lines = labels.map((label, at) => {
    const row = { ...JSON.parse(steps[at].dataset.row), [column]: label };
    return `${JSON.stringify(row)}\n`;
  });
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
  link.download = `labels-${key.slice(0, 8)}.jsonl`;
  link.click();
}

for (const button of choices) {
  button.addEventListener("click", () => change([...labels, JSON.parse(button.dataset.label)]));
}
byId("undo").addEventListener("click", () => change(labels.slice(0, -1)));
byId("save").addEventListener("click", save);

addEventListener("keydown", (event) => {
  // A key that is held down would label answers unread.
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  // On a keyboard with no Latin letters, go by the key's place.
  const letter = /^[a-z]$/i.test(event.key) ? event.key.toUpperCase() : event.code.replace("Key", "");
  const buttons = [...document.querySelectorAll("button")];
  buttons.find((button) => button.getAttribute("aria-keyshortcuts") === letter)?.click();
});
addEventListener("storage", load); // the same page in another tab
addEventListener("beforeunload", (event) => {
  if (labels.length && !byId("unkept").hidden) event.preventDefault();
});
load();
