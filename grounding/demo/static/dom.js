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

// `choices` gives what each button does. With none, the message goes by itself.
export function say(text, choices = {}) {
  const close = () => { $("message").hidden = true; };
  const buttons = Object.entries(Object.keys(choices).length ? choices : { Close: () => {} });
  $("message").replaceChildren(text, ...buttons.map(([name, act]) => html("button", { onclick: () => { close(); act(); } }, name)));
  $("message").hidden = false;
  clearTimeout(fading);
  if (!Object.keys(choices).length) fading = setTimeout(close, 4000 + 60 * text.length);
}
