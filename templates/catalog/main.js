// The address picks the page, unless there is something in the search box.

const main = document.querySelector("main");
const nav = document.querySelector("nav");
const searchBox = document.getElementById("search");
const PAGES = { product: productPage, port: portPage, table: tablePage };

function addressed() {
  try {
    return byId.get(decodeURIComponent(location.hash.slice(1)));
  } catch {
    return undefined;  // an address that was cut short
  }
}

function show() {
  const thing = addressed();
  const query = searchBox.value.trim();
  const page = query ? searchPage(query) : thing ? PAGES[thing.id.split("/")[0]](thing) : overviewPage();
  main.replaceChildren(element("article", page));
  document.title = thing ? `${thing.name} · ${catalog.project}` : catalog.project;
  scrollTo(0, 0);

  const current = thing ? address(thing.id.startsWith("table/") ? `product/${thing.product}` : thing.id) : "#";
  for (const entry of nav.children) entry.ariaCurrent = entry.getAttribute("href") === current ? "page" : null;
  nav.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
}

function leaveSearch() {
  searchBox.value = "";
  show();
}

nav.append(link("", "Overview"));
for (const product of catalog.products.toSorted((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }))) {
  nav.append(link(product.id), ...portsOf(product).map((port) => link(port.id)));
}

searchBox.addEventListener("input", show);
addEventListener("hashchange", leaveSearch);
addEventListener("click", (event) => {  // a link to the page behind the results changes no address
  if (searchBox.value && event.target.closest("a")?.hash === location.hash) leaveSearch();
});
addEventListener("keydown", (event) => {
  const stops = [searchBox, ...main.querySelectorAll(".hit")];
  const at = stops.indexOf(document.activeElement);
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.key === "/" && at !== 0) searchBox.focus();
  else if (event.key === "Escape" && searchBox.value) leaveSearch();
  else if (event.key === "Enter" && at === 0) stops[1]?.click();
  else if (step && at >= 0) stops[at + step]?.focus();
  else return;
  event.preventDefault();
});
show();
requestAnimationFrame(() => setTimeout(index));  // after the first paint, and before the first key
