// The flame graph: rows merged by function, from the outermost caller down.

const ROW_HEIGHT = 22;
// Frames below this share of the width could be neither seen nor clicked. Zooming brings them out.
const NARROWEST = 0.001;

function callTree(rows) {
  const node = (name, parent) =>
    ({ name, parent, bytes: 0, direct: 0, indirect: 0, blocks: 0, frames: new Set(), children: new Map() });
  const root = node("all", null);
  // What has shrunk between two profiles has no width.
  for (const row of rows.filter((row) => row.bytes >= 0)) {
    const path = row.stack.length ? [...row.stack].reverse() : [{ name: "(no stack)" }, { name: row.site }];
    let at = root;
    for (const frame of [null, ...path]) {
      if (frame) {
        if (!at.children.has(frame.name)) at.children.set(frame.name, node(frame.name, at));
        at = at.children.get(frame.name);
        at.frames.add(frame);
      }
      at.bytes += row.bytes;
      at.blocks += row.blocks;
      if (row.kind in at) at[row.kind] += row.bytes;
    }
  }
  return root;
}

// A frame is coloured in proportion to the kinds of bytes below it.
function shares(node) {
  const direct = (100 * node.direct) / (node.bytes || 1);
  const leaked = direct + (100 * node.indirect) / (node.bytes || 1);
  return `linear-gradient(90deg, var(--direct) ${direct}%, var(--indirect) 0 ${leaked}%, var(--kind, var(--live)) 0)`;
}

function drawFlame(focus, query, zoom) {
  const boxes = document.createDocumentFragment();
  let deepest = 0;
  const draw = (node, depth, left, width) => {
    const box = boxes.appendChild(element("div", "frame", node.name));
    box.style.cssText =
      `top:${depth * ROW_HEIGHT}px;left:${100 * left}%;width:${100 * width}%;background:${shares(node)}`;
    const leaked = isProfile ? "" : `, ${size(node.direct + node.indirect)} leaked`;
    box.title = `${node.name}: ${size(node.bytes)} in ${blocks(node.blocks)}${leaked}`;
    const matches = (frame) => (frame.words ?? frame.name.toLowerCase()).includes(query);
    box.classList.toggle("match", query !== "" && [...node.frames].some(matches));
    box.onclick = () => zoom(node);
    box.onmouseenter = () => (byId("pointed").textContent = box.title);
    deepest = Math.max(deepest, depth);
    return box;
  };

  const above = [];
  for (let node = focus.parent; node; node = node.parent) above.unshift(node);
  above.forEach((node, depth) => draw(node, depth, 0, 1).classList.add("above"));
  const isEmpty = !focus.blocks && !focus.bytes;
  const pending = isEmpty ? [] : [[focus, above.length, 0, 1]];
  while (pending.length) {
    let [node, depth, left, width] = pending.pop();
    draw(node, depth, left, width);
    for (const child of [...node.children.values()].sort((a, b) => b.bytes - a.bytes)) {
      const share = width * (node.bytes ? child.bytes / node.bytes : 1 / node.children.size);
      if (share >= NARROWEST) pending.push([child, depth + 1, left, share]);
      left += share;
    }
  }
  byId("flame").replaceChildren(isEmpty ? element("div", "empty", "Nothing to show.") : boxes);
  byId("flame").style.height = `${(deepest + 1) * ROW_HEIGHT}px`;
}
