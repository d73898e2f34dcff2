// A drawing that dpb laid out: drag to move it, point at a box to follow its data, click to go there.

const drawings = embedded("drawings");
const LEAST_LEGIBLE_SCALE = 0.8;

/** `isHere` picks the boxes that the page is about. */
function drawing(name, isHere = () => false) {
  if (!drawings[name]) return null;
  const svg = new DOMParser().parseFromString(drawings[name], "image/svg+xml").documentElement;
  const pane = element("div.pane", svg);
  const boxes = [...svg.querySelectorAll(".box")];
  const here = boxes.filter((box) => isHere(box.dataset.id));
  if (here.length < boxes.length) for (const box of here) box.classList.add("here");
  followOnHover(svg, boxes);
  dragOrOpen(pane);
  return element("div.drawing", zoomTools(pane, svg, here[0] ?? boxes[0]), pane);
}

function zoomTools(pane, svg, firstBox) {
  const { width, height } = svg.viewBox.baseVal;
  const fitting = () => Math.min(1, (pane.offsetWidth - 26) / width, (innerHeight * 0.72 - 26) / height);
  let scale = 1;

  function zoom(to) {
    const across = (pane.scrollLeft + pane.clientWidth / 2) / pane.scrollWidth;
    const down = (pane.scrollTop + pane.clientHeight / 2) / pane.scrollHeight;
    scale = Math.min(2, Math.max(to, fitting()));
    svg.setAttribute("width", width * scale);
    svg.setAttribute("height", height * scale);
    pane.scrollTo(across * pane.scrollWidth - pane.clientWidth / 2, down * pane.scrollHeight - pane.clientHeight / 2);
  }

  const tools = element(
    "div.tools",
    element("span.muted", "Point at a box to follow its data. Drag to move."),
    button("−", () => zoom(scale / 1.4)),
    button("+", () => zoom(scale * 1.4)),
    button("Fit", () => zoom(0)),
  );
  queueMicrotask(() => {  // once it is on the page, and has a size
    zoom(LEAST_LEGIBLE_SCALE);
    if (scale === 1) return tools.remove();
    const box = firstBox.getBoundingClientRect();
    const frame = pane.getBoundingClientRect();
    pane.scrollBy(box.x - frame.x - frame.width / 3, box.y - frame.y - frame.height / 2);
  });
  return tools;
}

/** Lights up all that a box is made from, and all that is made from it. */
function followOnHover(svg, boxes) {
  const arrows = [...svg.querySelectorAll(".arrow")];

  function reach(id, near, far) {
    const ids = new Set([id]);
    const crossed = [];
    for (const one of ids) {  // which grows
      for (const arrow of arrows.filter((arrow) => arrow.dataset[near] === one)) {
        crossed.push(arrow);
        ids.add(arrow.dataset[far]);
      }
    }
    return [...crossed, ...boxes.filter((box) => ids.has(box.dataset.id))];
  }

  function light(parts) {
    svg.classList.toggle("tracing", parts.size > 0);
    for (const part of [...arrows, ...boxes]) part.classList.toggle("lit", parts.has(part));
  }

  for (const box of boxes) {
    const { id } = box.dataset;
    box.addEventListener("pointerenter", () => light(new Set([...reach(id, "from", "to"), ...reach(id, "to", "from")])));
    box.addEventListener("pointerleave", () => light(new Set()));
  }
}

function dragOrOpen(pane) {
  let dragged = 0;
  pane.onpointerdown = () => (dragged = 0);
  pane.onpointermove = (event) => {
    if (event.buttons !== 1 || event.pointerType !== "mouse") return;
    dragged += Math.abs(event.movementX) + Math.abs(event.movementY);
    pane.scrollBy(-event.movementX, -event.movementY);
  };
  pane.onclick = (event) => {
    const id = event.target.closest("[data-id]")?.dataset.id;
    if (dragged < 5 && byId.has(id)) location.hash = address(id);
  };
}
