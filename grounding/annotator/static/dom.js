// Strings among the children become text nodes, so users' text is never read as markup.
function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

export const html = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
export const $ = id => document.getElementById(id);
export const percent = share => `${Math.round(100 * share)}%`;

const drawn = new WeakMap();

// Only when `data` has changed, since a button that is replaced between press and release loses its click.
export function fill(node, data, children) {
  const key = JSON.stringify(data);
  if (drawn.get(node) !== key) node.replaceChildren(...children());
  drawn.set(node, key);
}

let fading;

export function say(text, stays = false) {
  const close = () => { $("message").hidden = true; };
  $("message").replaceChildren(text, html("button", { onclick: close }, "Close"));
  $("message").hidden = false;
  clearTimeout(fading);
  if (!stays) fading = setTimeout(close, 4000 + 60 * text.length);
}
