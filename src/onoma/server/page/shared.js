export const getById = (id) => document.getElementById(id);

// Strings become text nodes, so nothing that a user wrote is ever parsed as HTML.
export function createElement(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

export async function requestJson(method, path, body, signal) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(path, { method, headers, signal, body: JSON.stringify(body) });
  if (response.status === 413) throw new Error("This text is too large.");
  if (!response.ok) throw new Error((await response.json()).detail);
  getById("error").textContent = "";
  return response.status === 204 ? null : response.json();
}

export function showError(error) {
  if (error.name === "AbortError") return;
  getById("error").textContent =
    error instanceof TypeError ? "onoma does not respond. Is it still running?" : error.message;
}
