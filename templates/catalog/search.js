// Every word must occur. Names that match come first, and among equals what more people can read.

const HITS_SHOWN = 60;
let searchable = null;

function* entries() {
  const entry = (kind, id, thing, place, more = []) => ({
    kind, id, thing, place,
    name: thing.name.toLowerCase(),
    text: [thing.name, place, thing.description, thing.pii && "pii", ...more].filter(Boolean).join("\n").toLowerCase(),
  });
  for (const product of catalog.products) yield entry("product", product.id, product, product.owner);
  for (const port of catalog.ports) {
    const names = port.views.map((view) => view.name);
    yield entry("port", port.id, port, port.product, [...names, ...port.readers, ...port.pii_readers]);
  }
  for (const table of catalog.tables) yield entry("table", table.id, table, table.product);
  for (const port of catalog.ports) {
    for (const view of port.views) {
      for (const column of view.columns) yield entry("column", port.id, column, `${port.name}.${view.name}`);
    }
  }
  for (const table of catalog.tables) {
    for (const column of table.columns) yield entry("column", table.id, column, `${table.product}.${table.name}`);
  }
}

const index = () => (searchable ??= [...entries()]);

function search(query) {
  const phrase = query.trim().toLowerCase();
  const words = phrase.split(/[\s.]+/);
  const ranks = [[], [], [], [], []];
  const rank = (name) => {
    if (name === phrase) return 0;
    if (name.startsWith(phrase) || words.includes(name)) return 1;
    if (words.every((word) => name.includes(word))) return 2;
    return words.some((word) => name.includes(word)) ? 3 : 4;
  };
  for (const entry of index()) {
    if (words.every((word) => entry.text.includes(word))) ranks[rank(entry.name)].push(entry);
  }
  return [].concat(...ranks);
}

function searchPage(query) {
  const found = search(query);
  const hit = ({ kind, id, thing, place }) =>
    Object.assign(
      link(
        id,
        element("span.kind", kind),
        element("span", element("b", thing.name), element("span.muted", place), " ", thing.pii && piiTag()),
        thing.description && element("span.note", thing.description),
      ),
      { className: "hit" },
    );
  return [
    element("h1", counted(found.length, "result")),
    found.length > HITS_SHOWN && element("p.note", `The best ${HITS_SHOWN} are shown. Add a word to narrow them.`),
    element("div.hits", found.slice(0, HITS_SHOWN).map(hit)),
  ];
}
