// The data, and the pieces that pages are made of. Text only ever becomes text nodes.

const embedded = (id) => JSON.parse(document.getElementById(id).textContent);
const catalog = embedded("facts");
const byId = new Map([...catalog.products, ...catalog.ports, ...catalog.tables].map((one) => [one.id, one]));
const ROWS_AT_FIRST = 200;

/** `name` is a tag with its classes, as in "span.tag.pii". Children that are false or null are left out. */
function element(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  for (const child of children.flat(Infinity)) if (child || child === 0) made.append(child);
  return made;
}

const address = (id) => "#" + id.split("/").map(encodeURIComponent).join("/");
const link = (id, ...children) =>
  Object.assign(element("a", children.length ? children : byId.get(id).name), { href: address(id) });
const button = (label, onclick) => Object.assign(element("button", label), { onclick });
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const prose = (text) => text && element("p.prose", text);
const list = (items) => items.length > 0 && element("span.list", items);
const tags = (names) => list(names.map((name) => element("span.tag", name)));
const links = (kind, names) => list(names.map((name) => link(`${kind}/${name}`)));
const piiTag = (title = "") => Object.assign(element("span.tag.pii", "PII"), { title });
const hasPii = (table) => table.other_pii.length > 0 || table.columns.some((column) => column.pii);
const section = (title, content) => content && [element("h2", title), content];

function facts(entries) {
  const fact = ([label, value]) =>
    element("div", element("dt", label), element("dd", value || element("span.muted", "none")));
  return element("dl", Object.entries(entries).map(fact));
}

/** A table of `items`. `cells` maps each heading to its cell; a heading with no content is left out. */
function sheet(items, cells) {
  if (!items.length) return null;
  const shown = Object.entries(cells).filter(([, cell]) => items.some((item) => cell(item)));
  const row = (item) => element("tr", shown.map(([, cell]) => element("td", cell(item))));
  const body = element("tbody", items.slice(0, ROWS_AT_FIRST).map(row));
  const head = element("thead", element("tr", shown.map(([heading]) => element("th", heading))));
  const more = button(`Show all ${items.length.toLocaleString("en")}`, () => {
    for (const item of items.slice(ROWS_AT_FIRST)) body.append(row(item));
    more.remove();
  });
  return [element("div.sheet", element("table", head, body)), items.length > ROWS_AT_FIRST && more];
}
