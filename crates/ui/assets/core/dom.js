// Describes elements, and changes the page to match. Whatever stays is left alone, and keeps its focus, scroll and
// selection. A string only ever becomes a text node or an attribute's value.

/** @typedef {Described | string} Child */
/** @typedef {Child | number | false | null | undefined | unknown[]} Content */

const SVG = "http://www.w3.org/2000/svg";

/** A class, so that no data can pass for one. */
export class Described {
  /** @param {string} tag @param {Record<string, any>} props @param {Child[]} children */
  constructor(tag, props, children) {
    this.tag = tag;
    this.props = props;
    this.children = children;
  }
}

/** What each element was last made to match. @type {WeakMap<Node, Described>} */
const shown = new WeakMap();

/** @param {Content} content @returns {Child[]} */
function flattened(content) {
  const present = [content].flat(Infinity).filter((each) => each != null && each !== false && each !== "");
  return present.map((each) => (each instanceof Described ? each : String(each)));
}

/**
 * Props are attributes, except for `key`, `onEVENT`, `style` (an object), `value`, `checked`, and `after`, which is
 * called with the element each time that it has been drawn.
 * @param {string} selector A tag and its classes, such as `span.badge.good`
 * @param {...(Record<string, any> | Content)} children The first may be the props
 * @returns {Described}
 */
export function h(selector, ...children) {
  const props = children[0]?.constructor === Object ? children.shift() : {};
  const [tag, ...classes] = selector.split(".");
  const names = [...classes, props.class].filter(Boolean).join(" ");
  return new Described(tag, { ...props, class: names || null }, flattened(children));
}

/** @param {Event} event */
function dispatch(event) {
  shown.get(event.currentTarget).props[`on${event.type}`]?.(event);
}

/** @param {HTMLElement} element @param {string} name @param {any} value @param {any} old */
function setProp(element, name, value, old) {
  if (name === "key" || name === "after" || value === old) return;
  if (name.startsWith("on")) {
    element.addEventListener(name.slice(2), dispatch);
  } else if (name === "style") {
    for (const key of Object.keys({ ...old, ...value })) element.style.setProperty(key, value?.[key] ?? "");
  } else if (name === "checked") {
    element.checked = Boolean(value);
  } else if (name === "value") {
    // The page may be a few keystrokes behind the one who types.
    if (element !== document.activeElement || element.localName === "select") element.value = value ?? "";
  } else if (value == null || value === false) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, value === true ? "" : value);
  }
}

/** @param {Node} node @param {Child} child */
function update(node, child) {
  if (typeof child === "string") {
    if (node.nodeValue !== child) node.nodeValue = child;
    return;
  }
  const old = shown.get(node);
  if (old === child) return;
  shown.set(node, child);
  // A select can take its value only once it has its options.
  patch(node, child.children);
  for (const name of Object.keys({ ...old?.props, ...child.props })) {
    setProp(node, name, child.props[name], old?.props[name]);
  }
  child.props.after?.(node);
}

/** Nodes of one kind can stand in for each other. @param {Child | undefined} child @returns {string} */
function kindOf(child) {
  if (typeof child !== "object") return "#text";
  return `${child.tag} ${child.props.key ?? child.props.class?.split(" ")[0] ?? ""}`;
}

/** @param {Element} parent @param {Child} child @returns {Node} */
function create(parent, child) {
  if (typeof child === "string") return document.createTextNode("");
  const isDrawing = child.tag === "svg" || parent.namespaceURI === SVG;
  return isDrawing ? document.createElementNS(SVG, child.tag) : document.createElement(child.tag);
}

/** Makes the children of `parent` match. @param {Element} parent @param {Content} content */
export function patch(parent, content) {
  const children = flattened(content);
  const spare = Map.groupBy(parent.childNodes, (node) => kindOf(shown.get(node)));
  const nodes = children.map((child) => spare.get(kindOf(child))?.shift() ?? create(parent, child));
  for (const node of [...spare.values()].flat()) node.remove();
  let place = parent.firstChild;
  nodes.forEach((node, at) => {
    update(node, children[at]);
    // Moving an element takes its focus away, so the others move around the one that has it.
    if (node === place || node.contains(document.activeElement)) place = node.nextSibling;
    else parent.insertBefore(node, place);
  });
}
