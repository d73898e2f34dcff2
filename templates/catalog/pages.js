// The overview, and a page for each product, port and table.

const portsOf = (product) => product.ports.map((name) => byId.get(`port/${name}`));
const tablesOf = (product) => catalog.tables.filter((table) => table.product === product.name);
const consumersOf = (product) => [...new Set(portsOf(product).flatMap((port) => port.consumers))];

const publishedIn = new Map(catalog.tables.map((table) => [table.id, new Set()]));
for (const port of catalog.ports) for (const view of port.views) publishedIn.get(view.table).add(port.name);

function heading(kind, thing) {
  return [
    element("div.kind", kind, thing.product && [" of ", link(`product/${thing.product}`)]),
    element("h1", thing.name),
    prose(thing.description),
  ];
}

function overviewPage() {
  const figure = (items) => element("span.figure", items.length.toLocaleString("en"));
  return [
    element("h1", "Data products"),
    facts({
      Products: figure(catalog.products),
      Ports: figure(catalog.ports),
      Tables: figure(catalog.tables),
      "Ports with PII": figure(catalog.ports.filter((port) => port.views.some(hasPii))),
    }),
    catalog.products.length > 0 && drawing("all"),
    section("Products", sheet(catalog.products, {
      Product: (product) => link(product.id),
      Owner: (product) => product.owner,
      Description: (product) => prose(product.description),
      Ports: (product) => links("port", product.ports),
    })),
  ];
}

function productPage(product) {
  const input = ({ port, wait, masked }) => {
    const remarks = [!wait && "does not trigger it", masked && "masked"].filter(Boolean).join(", ");
    return element("span", link(`port/${port}`), remarks && element("span.muted", ` (${remarks})`));
  };
  return [
    heading("Product", product),
    facts({
      Owner: product.owner,
      Runs: product.schedule,
      Reads: list([...product.sources.map((name) => element("span", name)), ...product.inputs.map(input)]),
      Consumers: links("product", consumersOf(product)),
    }),
    drawing(`around/${product.name}`, (id) => id === product.id),
    section("Ports", sheet(portsOf(product), {
      Port: (port) => [link(port.id), " ", port.views.some(hasPii) && piiTag()],
      Tables: (port) => list(port.views.map((view) => element("code", view.name))),
      Readers: (port) => tags(port.readers),
      "PII readers": (port) => tags(port.pii_readers),
      Consumers: (port) => links("product", port.consumers),
    })),
    section("Tables", sheet(tablesOf(product), {
      Table: (table) => [link(table.id), " ", hasPii(table) && piiTag()],
      "Built by": (table) => table.built_by,
      Description: (table) => prose(table.description),
      Rules: (table) => table.rules.length || null,
      "Published in": (table) => links("port", [...publishedIn.get(table.id)]),
    })),
    section("How its tables are made", drawing(`inside/${product.name}`, (id) => id.startsWith(`table/${product.name}/`))),
  ];
}

function portPage(port) {
  const view = (view) =>
    element(
      "section.view",
      element("h3", `${port.name}.${view.name}`),
      element("p.note", view.commit === "live" ? "A live view, not yet audited, of " : "An audited copy of ", link(view.table)),
      prose(view.description),
      columnsAndRules(view),
    );
  return [
    heading("Port", port),
    facts({ Owner: port.owner, Updated: port.schedule, "Fresh within": port.freshness }),
    facts({
      Readers: tags(port.readers),
      "PII readers": tags(port.pii_readers),
      Consumers: links("product", port.consumers),
      "Products that see PII": links("product", port.pii_products),
    }),
    section("Tables", port.views.map(view)),
  ];
}

function tablePage(table) {
  const other = (id) => {
    const { product, name } = byId.get(id);
    return link(id, product === table.product ? name : `${product}.${name}`);
  };
  return [
    heading("Table", table),
    facts({
      "Built by": table.built_by,
      File: element("code", table.file),
      "Published in": links("port", [...publishedIn.get(table.id)]),
    }),
    facts({
      Reads: list([...table.sources.map((name) => element("span", name)), ...table.reads.map(other)]),
      "Read by": list(table.read_by.map(other)),
    }),
    section("Columns", columnsAndRules(table)),
  ];
}

function columnsAndRules(table) {
  const names = new Set(table.columns.map((column) => column.name.toLowerCase()));
  const columnOf = ({ columns }) => columns.length === 1 && columns[0].toLowerCase();
  const rule = (text, severity) =>
    severity === "warning" ? element("span.tag.warning", `${text} · warns`) : element("span.tag", text);
  const others = table.rules
    .filter((one) => !names.has(columnOf(one)))
    .map((one) => rule(one.columns.length ? `${one.rule} on ${one.columns.join(", ")}` : one.rule, one.severity));
  const doubt = names.size ? "These columns are documented; the table may have others." : "No column is documented.";
  return [
    sheet(table.columns, {
      Column: (column) => [element("code", column.name), " ", column.pii && piiTag(`marked on ${column.pii}`)],
      Type: (column) => column.type && element("code.muted", column.type),
      Description: (column) => prose(column.description),
      Rules: (column) =>
        list(table.rules.filter((one) => columnOf(one) === column.name.toLowerCase()).map((one) => rule(one.rule, one.severity))),
    }),
    others.length > 0 && element("p.note", "Rules on the table: ", list(others)),
    table.other_pii.length > 0 && element("p.note", piiTag(), " if it has such a column: ", tags(table.other_pii)),
    !table.columns_are_exact && element("p.note", doubt),
  ];
}
