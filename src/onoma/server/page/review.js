import { getById, requestJson, createElement, showError } from "./shared.js";

const { file, queries } = await requestJson("GET", "queries");
const history = [];
const isUnlabelled = (query) => !("label" in query);
let currentIndex = findNextUnlabelled(-1);
let choices = [];
let pending = Promise.resolve();

// Actions run in the order of the key presses, each after the previous label is on disk.
function enqueueAction(action) {
  pending = pending.then(action).catch(showError).finally(renderQuery);
}

function findNextUnlabelled(after) {
  const later = queries.findIndex((query, index) => index > after && isUnlabelled(query));
  const first = later >= 0 ? later : queries.findIndex(isUnlabelled);
  return first >= 0 ? first : queries.length;
}

async function saveLabel(index, label) {
  if (label === undefined) {
    await requestJson("DELETE", `labels/${index}`);
    delete queries[index].label;
  } else {
    await requestJson("PUT", `labels/${index}`, { label });
    queries[index].label = label;
  }
}

async function applyLabel(label) {
  const previousLabel = queries[currentIndex].label;
  await saveLabel(currentIndex, label);
  history.push([currentIndex, previousLabel]);
  currentIndex = findNextUnlabelled(currentIndex);
}

async function undoLabel() {
  if (!history.length) return;
  await saveLabel(...history.at(-1));
  [currentIndex] = history.pop();
}

// Earlier labels of the same group are offered again.
function listChoices(query) {
  const groupLabels = queries.filter((other) => other.group === query.group).map((other) => other.label);
  const earlier = query.placeholder ? [...new Set(groupLabels)].filter((label) => typeof label === "string") : [];
  const unlisted = earlier.filter((value) => !query.choices.some((choice) => choice.value === value));
  const numbered = [
    ...query.choices.filter((choice) => !choice.key),
    ...unlisted.map((value) => ({ value, title: value })),
  ];
  getById("known").replaceChildren(...earlier.map((value) => createElement("option", { value })));
  return [
    ...numbered.slice(0, 9).map((choice, index) => ({ ...choice, key: `${index + 1}` })),
    ...query.choices.filter((choice) => choice.key),
  ];
}

function renderContent({ passage, rows }) {
  if (passage) return [passage[0], createElement("mark", {}, passage[1]), passage[2]];
  const row = ([name, ...cells]) =>
    createElement("tr", {}, createElement("th", {}, name), ...cells.map((cell) => createElement("td", {}, cell)));
  return [createElement("table", {}, ...rows.map(row))];
}

function renderQuery() {
  const query = queries[currentIndex];
  const labelledCount = queries.length - queries.filter(isUnlabelled).length;
  getById("status").textContent = `${labelledCount} of ${queries.length} labelled`;
  getById("progress").value = labelledCount / queries.length;
  getById("prompt").textContent = query ? `${currentIndex + 1}. ${query.prompt}` : "All done";
  getById("query").replaceChildren(...(query ? renderContent(query) : [`Your labels are in ${file}.`]));
  choices = query ? listChoices(query) : [];
  getById("choices").replaceChildren(
    ...choices.map(({ key, value, title, detail }) =>
      createElement(
        "button",
        { className: value === query.label ? "selected" : "", onclick: () => enqueueAction(() => applyLabel(value)) },
        createElement("kbd", {}, key),
        title,
        detail && createElement("small", {}, detail),
      ),
    ),
  );
  Object.assign(getById("typed"), {
    hidden: !query?.placeholder,
    placeholder: `Press t to type ${query?.placeholder}`,
  });
}

const createMoveAction = (step) => () =>
  (currentIndex = Math.min(Math.max(currentIndex + step, 0), queries.length - 1));
const commands = { ArrowLeft: createMoveAction(-1), ArrowRight: createMoveAction(1), u: undoLabel };
for (const [id, key] of [
  ["back", "ArrowLeft"],
  ["skip", "ArrowRight"],
  ["undo", "u"],
]) {
  getById(id).onclick = () => enqueueAction(commands[key]);
}

document.onkeydown = (event) => {
  const typed = getById("typed");
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || event.repeat) return;
  if (event.target === typed) {
    const label = typed.value.trim();
    if (event.key === "Enter" && label) enqueueAction(() => applyLabel(label).then(() => (typed.value = "")));
    if (event.key === "Enter" || event.key === "Escape") typed.blur();
  } else if (event.key === "t") {
    event.preventDefault();
    typed.focus();
  } else if (event.key in commands) {
    enqueueAction(commands[event.key]);
  } else if (event.key.length === 1 && event.key !== " ") {
    enqueueAction(() => {
      const choice = choices.find(({ key }) => key === event.key);
      return choice && applyLabel(choice.value);
    });
  }
};
getById("file").textContent = file;
renderQuery();
