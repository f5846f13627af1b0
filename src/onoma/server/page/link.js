import { getById, requestJson, createElement, showError } from "./shared.js";

const DEBOUNCE_MS = 120;
let linked = { text: "", links: [] };
let selected, request, timer;

// Links are fetched once, down to the slider's minimum. A higher threshold only removes some.
async function fetchLinks() {
  request?.abort();
  request = new AbortController();
  const body = {
    text: getById("text").value,
    kind: getById("kind").value,
    threshold: Number(getById("threshold").min),
  };
  linked = await requestJson("POST", "link", body, request.signal);
  selected = linked.links.find((link) => link.start === selected?.start && link.entity === selected.entity);
  renderLinks();
  await renderDetails();
}

function renderLinks() {
  const threshold = Number(getById("threshold").value);
  const visibleLinks = linked.links.filter((link) => link.score >= threshold);
  const codePoints = Array.from(linked.text); // Offsets count code points, not UTF-16 units.
  const parts = document.createDocumentFragment();
  let position = 0;
  for (const link of visibleLinks) {
    const mark = createElement("mark", { tabIndex: 0, role: "button", title: link.entity }, link.mention);
    mark.style.setProperty("--score", link.score);
    mark.classList.toggle("selected", link === selected);
    mark.onclick = () => selectLink(link, mark);
    mark.onkeydown = (event) => event.key === "Enter" && selectLink(link, mark);
    parts.append(codePoints.slice(position, link.start).join(""), mark);
    position = link.end;
  }
  parts.append(codePoints.slice(position).join(""));
  getById("result").replaceChildren(parts);
  getById("threshold-value").textContent = threshold.toFixed(2);
  getById("status").textContent = `${visibleLinks.length} ${visibleLinks.length === 1 ? "link" : "links"}`;
}

function selectLink(link, mark) {
  selected = link;
  document.querySelector("mark.selected")?.classList.remove("selected");
  mark.classList.add("selected");
  renderDetails().catch(showError);
}

function renderEntity({ entity, score }, details, tag) {
  const title = details?.title ?? entity;
  const isWeb = /^https?:\/\//.test(details?.url ?? "");
  return createElement(
    "div",
    { className: "entry" },
    createElement(
      tag,
      {},
      isWeb ? createElement("a", { href: details.url, target: "_blank", rel: "noreferrer" }, title) : title,
    ),
    createElement("div", { className: "score" }, createElement("progress", { value: score }), score.toFixed(2)),
    title !== entity && createElement("code", {}, entity),
    details?.description && createElement("p", {}, details.description),
  );
}

async function renderDetails() {
  const link = selected;
  if (!link) {
    getById("details").replaceChildren(
      createElement("p", {}, "Click a mention to see its entity, score and alternatives."),
    );
    return;
  }
  const [details, ...others] = await requestJson("POST", "entity/batch", {
    ids: [link, ...link.alternatives].map((candidate) => candidate.entity),
  });
  if (link !== selected) return;
  getById("details").replaceChildren(
    createElement("h3", {}, `“${link.mention}” means`),
    renderEntity(link, details, "h2"),
    createElement("h3", {}, others.length ? "Alternatives" : "No close alternatives"),
    ...link.alternatives.map((candidate, index) => renderEntity(candidate, others[index], "div")),
  );
}

const refreshLinks = () => fetchLinks().catch(showError);
getById("text").oninput = () => {
  clearTimeout(timer);
  timer = setTimeout(refreshLinks, DEBOUNCE_MS);
};
getById("kind").onchange = refreshLinks;
getById("threshold").oninput = renderLinks;
refreshLinks();
